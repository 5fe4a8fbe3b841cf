"""A pretrained model cannot tell our loader from torch's."""

from benchmarks.apart import run_apart
from benchmarks.contenders import Job, drop_in, stock_torch

MODEL = "hf-hub:timm/resnet18.a1_in1k"
MAX_IMAGES = 1000


def predictions(job, images):
    import timm
    import torch

    model = timm.create_model(MODEL, pretrained=True).eval()
    job = Job(**job, shuffle=False)
    loaders = [build(job)(sampler=range(images)) for build in (stock_torch, drop_in)]
    with torch.no_grad():
        return [
            [label for batch, _ in loader for label in model(batch).argmax(1).tolist()]
            for loader in loaders
        ]


def test_predictions(corpus, report):
    images = min(corpus.originals, MAX_IMAGES)
    online = {"HF_HUB_OFFLINE": "0"}  # Importing the workloads has turned downloads off.
    stock, ours = run_apart(predictions, variables=online, job=corpus.job("eval"), images=images)

    same = sum(left == right for left, right in zip(stock, ours, strict=True))
    report.add_target(
        "resnet18: images given the same class as through torch", same, at_least=images
    )
    assert same == images

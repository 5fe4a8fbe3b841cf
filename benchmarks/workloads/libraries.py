"""Pipelines that a library puts together: timm, open_clip, transformers, COCO and webdataset."""

import functools
import json

import torch
from PIL import Image
from torch.utils.data import Dataset
from torchvision import datasets, transforms, tv_tensors
from torchvision.transforms import v2

from benchmarks.recipes import MEAN, STD, geometry, normalised
from benchmarks.workloads.catalogue import workload
from benchmarks.workloads.material import CLASSES, caption_of, objects_in, size_of


@workload(10, in_mean=True, needs=("timm",))
def timm_randaugment(material):
    """timm's training script, with the augmentation of DeiT."""
    import timm.data

    policy = "rand-m9-mstd0.5-inc1"
    dataset = timm.data.create_dataset("", str(material.photos), is_training=True)
    dataset.transform = timm.data.create_transform(224, True, auto_augment=policy, re_prob=0.25)
    return {"dataset": dataset, "batch_size": 32, "shuffle": True}


def open_and_load(path):
    with open(path, "rb") as file:
        image = Image.open(file)
        image.load()
    return image


class Captions(Dataset):
    def __init__(self, paths, read):
        import open_clip

        self.pairs = [(str(path), caption_of(path)) for path in paths]
        self.read = read
        self.transform = open_clip.image_transform(224, is_train=True)
        self.tokenize = open_clip.get_tokenizer("ViT-B-32")

    def __len__(self):
        return len(self.pairs)

    def __getitem__(self, i):
        path, text = self.pairs[i]
        return self.transform(self.read(path)), self.tokenize([text])[0]


@workload(6, in_mean=True, needs=("open_clip",))
def open_clip_csv(material):
    return {"dataset": Captions(material.paths(), Image.open), "batch_size": 32, "shuffle": True}


@workload(6, in_mean=True, needs=("open_clip",))
def open_clip_load(material):
    return {"dataset": Captions(material.paths(), open_and_load), "batch_size": 32, "shuffle": True}


def arrow_table(material):
    """Returns a Hugging Face dataset that holds the files' bytes, mapped from disk."""
    import datasets as hugging_face

    def write(folder):
        hugging_face.disable_progress_bars()
        files = [{"bytes": path.read_bytes(), "path": path.name} for path in material.paths()]
        table = hugging_face.Dataset.from_dict({"image": files, "label": range(len(files))})
        table.cast_column("image", hugging_face.Image()).save_to_disk(folder)

    return hugging_face.load_from_disk(material.derived("arrow", write))


def stack_inputs(examples):
    pixel_values = torch.stack([example["pixel_values"] for example in examples])
    return {"pixel_values": pixel_values, "labels": torch.tensor([e["label"] for e in examples])}


def process(processor, examples):
    images = [image.convert("RGB") for image in examples["image"]]
    inputs = processor(images, return_tensors="pt")
    return {"pixel_values": inputs["pixel_values"], "label": examples["label"]}


def through_arrow(material, function):
    dataset = arrow_table(material).with_transform(function)
    return {"dataset": dataset, "batch_size": 32, "shuffle": True, "collate_fn": stack_inputs}


@workload(6, in_mean=True, needs=("datasets", "transformers"))
def hf_vit_processor(material):
    from transformers import ViTImageProcessor

    return through_arrow(material, functools.partial(process, ViTImageProcessor()))


@workload(6, in_mean=True, needs=("datasets", "transformers"))
def hf_clip_processor(material):
    from transformers import CLIPImageProcessor

    return through_arrow(material, functools.partial(process, CLIPImageProcessor()))


@workload(12, in_mean=True, needs=("pycocotools",))
def coco_detection(material):
    """The augmentation of SSD, from torchvision's v2 classes."""

    def write(folder):
        images, annotations = [], []
        for number, path in enumerate(material.paths(64)):
            width, height = size_of(path)
            name = str(path.relative_to(material.photos))
            images.append({"id": number, "file_name": name, "width": width, "height": height})
            for label, (left, top, right, bottom) in objects_in(path):
                box = [left, top, right - left, bottom - top]
                ids = {"id": len(annotations), "image_id": number, "category_id": label}
                annotations.append({**ids, "bbox": box, "area": box[2] * box[3], "iscrowd": 0})
        categories = [{"id": label} for label in range(1, CLASSES + 1)]
        content = {"images": images, "annotations": annotations, "categories": categories}
        (folder / "train.json").write_text(json.dumps(content))

    steps = [
        v2.ToImage(),
        v2.RandomPhotometricDistort(),
        v2.RandomZoomOut(fill={tv_tensors.Image: (123, 117, 104), "others": 0}),
        v2.RandomIoUCrop(),
        v2.RandomHorizontalFlip(),
        v2.Resize((512, 512)),
        v2.SanitizeBoundingBoxes(),
        v2.ToDtype(torch.float32, scale=True),
    ]
    annotations = material.derived("coco", write) / "train.json"
    coco = datasets.CocoDetection(material.photos, annotations, transforms=v2.Compose(steps))
    return {
        "dataset": datasets.wrap_dataset_for_transforms_v2(coco, target_keys=["boxes", "labels"]),
        "batch_size": 8,
        "shuffle": True,
        "collate_fn": lambda samples: tuple(zip(*samples, strict=True)),
    }


@workload(5, in_mean=True, needs=("webdataset",))
def webdataset_pil(material):
    import webdataset

    def write(folder):
        numbered = list(enumerate(material.paths()))
        for shard in range(4):
            with open(folder / f"{shard}.tar", "wb") as file, webdataset.TarWriter(file) as tar:
                for number, path in numbered[shard::4]:
                    tar.write({"__key__": f"{number:06}", "jpg": path.read_bytes(), "cls": number})

    shards = sorted(map(str, material.derived("shards", write).iterdir()))
    # The library shuffles by the clock unless it is given seeds.
    dataset = webdataset.WebDataset(shards, shardshuffle=4, detshuffle=True, seed=0)
    dataset = dataset.shuffle(100, seed=0).decode("pil").to_tuple("jpg", "cls")
    transform = normalised(geometry("train", transforms), transforms)
    return {"dataset": dataset.map_tuple(transform, int), "batch_size": 32}


@workload(needs=("datasets",))
def hf_example_script(material):
    """transformers' example for classification, which calls torchvision on each image."""
    transform = normalised(geometry("train", transforms), transforms)

    def augment(examples):
        examples["pixel_values"] = [transform(image.convert("RGB")) for image in examples["image"]]
        return examples

    return through_arrow(material, augment)


@workload(needs=("transformers",))
def processor_in_collate(material):
    """The dataset gives PIL images, and the collate_fn hands them all to a processor."""
    from transformers import SiglipImageProcessor

    processor = SiglipImageProcessor()

    def collate(samples):
        images, labels = zip(*samples, strict=True)
        inputs = processor(images=list(images), return_tensors="pt")
        inputs["labels"] = torch.tensor(labels)
        return inputs

    dataset = datasets.ImageFolder(material.photos)
    return {"dataset": dataset, "batch_size": 16, "shuffle": True, "collate_fn": collate}


@workload()
def v2_on_tensors(material):
    """What torchvision's manual recommends: uint8 tensors throughout, and CutMix on the batch."""
    steps = [
        v2.PILToTensor(),
        v2.RandomResizedCrop(176, antialias=True),
        v2.RandomHorizontalFlip(),
        v2.TrivialAugmentWide(),
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize(MEAN, STD),
        v2.RandomErasing(0.1),
    ]
    dataset = datasets.ImageFolder(material.photos, v2.Compose(steps))
    count = len(dataset.classes)
    mix = v2.RandomChoice([v2.MixUp(num_classes=count), v2.CutMix(num_classes=count)])
    return {
        "dataset": dataset,
        "batch_size": 32,
        "shuffle": True,
        "collate_fn": lambda samples: mix(*torch.utils.data.default_collate(samples)),
    }

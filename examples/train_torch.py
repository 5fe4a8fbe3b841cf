"""A plain PyTorch loop: `python examples/train_torch.py`."""

from small_torch_model import make_model, make_optimizer, train_epoch, training_set

from fastloader import DataLoader  # was: from torch.utils.data import DataLoader


def main():
    loader = DataLoader(training_set(), batch_size=16, shuffle=True, num_workers=2)
    model = make_model()
    optimizer = make_optimizer(model)
    print(loader.explain())
    for epoch in range(3):
        print(f"epoch {epoch}: loss {train_epoch(model, optimizer, loader):.3f}")


if __name__ == "__main__":
    main()

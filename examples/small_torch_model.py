"""The data and the model that the PyTorch examples share."""

import discs
import torch
from torch import nn

from fastloader import transforms
from fastloader.datasets import ImageFolder

SIZE = 16
_TO_FLOATS = [transforms.ToTensor(), transforms.Normalize([0.5] * 3, [0.25] * 3)]


def training_set():
    crop = transforms.RandomResizedCrop(SIZE, scale=(0.5, 1))
    transform = transforms.Compose([crop, transforms.RandomHorizontalFlip(), *_TO_FLOATS])
    return ImageFolder(discs.make_folder(), transform)


def validation_set():
    transform = transforms.Compose([transforms.Resize((SIZE, SIZE)), *_TO_FLOATS])
    return ImageFolder(discs.make_folder(count=45, seed=1), transform)


def make_model():
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Conv2d(3, 8, 3, stride=2),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(8, len(discs.CLASSES)),
    )


def make_optimizer(model):
    return torch.optim.Adam(model.parameters(), lr=0.03)


def train_epoch(model, optimizer, loader):
    """Returns the mean loss."""
    losses = []
    for images, labels in loader:
        loss = nn.functional.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return sum(losses) / len(losses)

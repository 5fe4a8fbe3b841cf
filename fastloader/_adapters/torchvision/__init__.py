"""What we know of torchvision. Importing this package does not import torchvision."""

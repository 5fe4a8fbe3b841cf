"""What we know of PyTorch. Importing this package does not import torch."""

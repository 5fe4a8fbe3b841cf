"""What we know of timm. Importing this package does not import it."""

"""What we know of Hugging Face Datasets. Importing this package does not import it."""

"""What we know of other libraries: what we recognise in each, and what we replace in a worker."""

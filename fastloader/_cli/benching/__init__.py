"""The parts of `fastloader bench`: timing loaders, and drawing the result."""

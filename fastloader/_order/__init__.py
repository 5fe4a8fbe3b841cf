"""Which samples come when, and on which rank."""

"""How a Source gives its samples to C: as a feed of rows for the engine, or a table to gather."""

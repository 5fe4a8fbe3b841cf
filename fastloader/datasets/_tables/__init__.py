"""Record datasets whose rows can be read in any order. table.py has the base for a new format."""

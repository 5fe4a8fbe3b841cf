"""What every other part may use. It knows of no loader and no dataset."""

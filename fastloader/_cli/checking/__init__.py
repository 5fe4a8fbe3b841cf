"""The parts of `fastloader check`: one image, the tally of all, the report and its display."""

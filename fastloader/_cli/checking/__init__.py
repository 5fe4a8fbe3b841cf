"""The parts of `fastloader check`: one image, the tally of all, and two reports side by side."""

"""The mixed route: the user's code runs, and the decoding and known transforms in it run in C."""

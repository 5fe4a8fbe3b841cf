"""Holds the version number of fastloader."""

VERSION = "0.1.0"

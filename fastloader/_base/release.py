"""The number of this release of fastloader."""

VERSION = "0.1.0"

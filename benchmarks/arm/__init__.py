"""Instruction counts on 64-bit Arm, taken under qemu: `make bench-aarch64`."""

"""Stacks and pads a batch's arrays, and gives them their layout, framework and device."""

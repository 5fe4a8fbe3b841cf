"""Pins memory and uploads batches, through the CUDA driver alone.

Only the thread that iterates calls the driver, so nothing here can disturb a CUDA graph that the
training loop is capturing.
"""

"""Pinned memory and uploads, through the CUDA driver alone. Only the thread that iterates calls it,
so nothing here can disturb a graph that the training loop captures."""

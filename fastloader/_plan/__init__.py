"""Recognises a dataset and its transforms, and turns them into work for C."""

"""Reads bytes and decodes them: files, HTTP, object stores, image files and the cache on disk."""

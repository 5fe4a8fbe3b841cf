"""Stream, and what it shares with shards that are read from front to back.

To a loader a stream is an order whose keys are undecoded records, and a map from a record to its
sample. So executors, bad samples, resuming and worker counts need nothing of their own.
"""

"""Makes an epoch's batches ahead of the consumer.

epoch.py holds one pass over the data. starting.py starts the executor that its plan names, each
of which has a file: engine.py, rows.py, threads.py and processes.py.
"""

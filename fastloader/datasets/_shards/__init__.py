"""WebDataset and TFRecord: files that are a sequence of records.

Each of the two modules has a ShardFormat and the public class. Local shards are read by offset
(dataset.py, index.py). Remote or compressed ones are streamed (streamed.py): schedule.py chooses a
rank's parts of them, and reading.py turns their bytes into records.
"""

"""What shards and tables share: records with named fields, and the registry of their formats."""

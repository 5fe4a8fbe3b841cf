"""The parts of `fastloader pack`: a sample's members, its image, and the folder of shards."""

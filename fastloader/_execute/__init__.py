"""The ways in which an epoch's batches are made, ahead of the consumer."""

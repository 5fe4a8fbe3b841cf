"""Where a loader stands, and the state of whatever else decides its next batch."""

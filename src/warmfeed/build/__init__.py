"""Training and publishing snapshots."""

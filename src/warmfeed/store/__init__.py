"""SQL tables, snapshots and caches."""

"""Hierarchical categories in any language, from whatever a user has: names, seed words, sources or labels."""

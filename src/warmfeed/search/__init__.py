"""Query understanding and retrieval."""

"""Schemas, readers, settings and errors."""

"""A made-up catalogue with simulated viewers."""

"""Eligibility, and candidate channels behind one protocol."""

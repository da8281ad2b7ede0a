"""Holdout splits and measures."""

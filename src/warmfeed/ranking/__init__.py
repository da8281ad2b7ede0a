"""Turning the channels' candidates into one order."""

"""Trackers of continuous targets, and the pitch-accent detector."""

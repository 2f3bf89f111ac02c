"""Accuracy, error rates and significance. Pure array code."""

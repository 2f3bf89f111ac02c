"""Features and first-pass models."""

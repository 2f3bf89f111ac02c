"""Scores of whole tables against their references."""

"""Tuning, the recipe's stages and jobs, result tables and the report."""

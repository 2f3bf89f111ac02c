"""Finding, checking and splitting each corpus that has a recipe."""

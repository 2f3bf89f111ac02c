"""Choosing options on labelled dev data: grids, objectives and the search."""

"""Neighbour search and affinity matrices. Pure array code."""

"""Compilation, vector instructions, threads and devices, for the hot loops."""

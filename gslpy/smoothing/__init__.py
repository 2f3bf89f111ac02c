"""Posteriors in, posteriors out: builds graphs and runs a solver on them."""

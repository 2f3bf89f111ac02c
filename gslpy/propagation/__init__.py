"""Solvers on sparse graphs. Pure array code."""

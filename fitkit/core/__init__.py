"""Curves, noise and problems: what is solved, how it is evaluated, and the test of a minimum."""

"""Repeated measurements: mixed effects, and errors that allow for clusters."""

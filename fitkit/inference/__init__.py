"""Errors, intervals, criteria and diagnostics: one path for all models."""

"""Choosing among models and among one model's candidates, each charged for what it searched."""

"""The search's view of a curve that has no formula: everything is found by calling it."""

"""Text and HTML for a fit and for a run."""

"""What a fit's residuals show: one set of them, and each test once."""

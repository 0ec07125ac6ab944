"""The searches for breakpoints. `driver` gives each problem to one of them."""

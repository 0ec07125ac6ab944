"""A regular package, so that a `tests` which some peer installs cannot shadow it."""

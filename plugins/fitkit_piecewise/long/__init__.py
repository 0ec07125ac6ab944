"""Searches whose time is linear in the segments: for steps, curved pieces and long broken lines."""

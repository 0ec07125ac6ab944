"""What a fit holds: validated columns, with their dates and units."""

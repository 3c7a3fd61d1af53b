"""What the user writes, in physical units."""

"""The array's virtual front end, at the pins of the generated controller."""

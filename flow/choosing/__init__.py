"""`init --data`: a preset's values, chosen from the training part of the data."""

"""Reading files, training, evaluation and pictures."""

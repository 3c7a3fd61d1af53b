"""The golden model, and the file that holds what it has learnt."""

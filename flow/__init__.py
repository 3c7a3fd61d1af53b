"""What a user does with a network: train, score, verify, generate, import and export."""

"""The array's controller: a small sequencer behind a hard-wired guard."""

"""The array's controller: a small processor behind a hard-wired guard."""

"""The array's front end as a circuit: its parts, its nets, and the files that a lab orders from."""

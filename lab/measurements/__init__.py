"""The series of readings in a lab's measurement files."""

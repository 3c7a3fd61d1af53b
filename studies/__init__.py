"""The studies of `reproduce`, one to a file, and the reports that they write."""

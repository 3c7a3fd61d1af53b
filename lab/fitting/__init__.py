"""From measurement files to a device file, a picture and a report."""

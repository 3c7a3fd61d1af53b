"""Image data sets, read from the forms in which users keep them."""

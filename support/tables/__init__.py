"""Tables of numbers, as instruments, loggers and spreadsheets save them."""

"""Reading measurement files as labs save them."""

import os

# The tests fill every core already, and threads that wait for each other then crawl.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import os
import signal

# The tests fill every core already, and threads that wait for each other then crawl.
os.environ.setdefault("OMP_NUM_THREADS", "1")

# A shell's background jobs and nohup ignore these, and Trispike would then ignore them too.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)

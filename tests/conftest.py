import os

from trispike.hdl.yowasp import run_tool

# The tests fill every core already, and threads that wait for each other then crawl.
os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_sessionstart(session):
    # Before the workers: the proofs start Yosys by themselves, without the first start's lock.
    if not hasattr(session.config, "workerinput"):
        run_tool("yosys", ["-V"], session.config.rootpath)

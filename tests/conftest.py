from trispike.hdl.yowasp import run_tool


def pytest_sessionstart(session):
    # Before the workers: the proofs start Yosys by themselves, without the first start's lock.
    if not hasattr(session.config, "workerinput"):
        run_tool("yosys", ["-V"], session.config.rootpath)

"""The `trispike` command, run within the test's process."""

import contextlib
import io
import json
from typing import NamedTuple

from trispike.cli.main import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def run(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as exit_:
            return Outcome(exit_.code or 0, out.getvalue(), err.getvalue())
    raise AssertionError("the command did not exit")


def result(*arguments, status=0):
    outcome = run(*arguments, "--json")
    assert outcome.status == status, outcome.err
    return json.loads(outcome.out)


def error(*arguments, status=2):
    """The one message of a command that must fail."""
    outcome = run(*arguments)
    assert (outcome.status, outcome.out) == (status, "")
    assert outcome.err.count("Error: ") == 1
    return outcome.err


def overrides(keys):
    return [word for key, value in keys.items() for word in ("--set", f"{key}={value}")]

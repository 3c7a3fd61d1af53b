"""The public data sets, for the tests that need them."""

import os
from pathlib import Path

import pytest


def data_set(name):
    if "TRISPIKE_DATA" not in os.environ:
        pytest.skip("TRISPIKE_DATA does not name the folder of data sets")
    return Path(os.environ["TRISPIKE_DATA"], name)

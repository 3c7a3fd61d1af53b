from pathlib import Path

import pytest
from data_sets import data_set


def pytest_itemcollected(item):
    if item.path.is_relative_to(Path(__file__).parent):
        item.add_marker("torch")


@pytest.fixture
def vehicles():
    return data_set("vehicles")

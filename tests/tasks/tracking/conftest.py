import pytest
from data_sets import data_set


@pytest.fixture
def vehicles():
    return data_set("vehicles")

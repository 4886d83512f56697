import pytest

from tests.protocol.simulation import Simulation


@pytest.fixture
def world():
    return Simulation()

import pytest

from tests.telemetry.collector import Collector


@pytest.fixture
def collector():
    with Collector() as made:
        yield made

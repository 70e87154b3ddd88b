import pytest

from features.hosts.machine import Machine


@pytest.fixture
def machine(world):
    return Machine(world)

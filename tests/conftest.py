import os
import sys

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("support")

from support.host import LEGACY, MODERN  # noqa: E402
from support.world import World  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--in-process", action="store_true", help="Skip every test as soon as it starts a process.")


def pytest_configure(config):
    if config.getoption("--in-process"):
        sys.addaudithook(skip_at_a_process)


def skip_at_a_process(event, _arguments):
    if event == "subprocess.Popen" and "PYTEST_CURRENT_TEST" in os.environ:
        pytest.skip("it starts a process")


@pytest.fixture
def world(tmp_path):
    world = World(tmp_path)
    yield world
    world.close()


@pytest.fixture(params=[LEGACY, MODERN])
def era(request):
    return request.param


@pytest.fixture
def anyio_backend():
    return "asyncio"

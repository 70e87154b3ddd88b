import pytest

from support.postgres import PostgresServer


@pytest.fixture(scope="session")
def postgres():
    with PostgresServer() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request, world):
    """The line of `etdi.toml` that picks the store. It is in force already."""
    line = f'store = "{request.getfixturevalue("postgres").database()}"\n' if request.param == "postgresql" else ""
    world.configure(line)
    return line

import pytest

from support.identity import IdentityProvider


@pytest.fixture(scope="session")
def idp(tmp_path_factory):
    with IdentityProvider(tmp_path_factory.mktemp("idp")) as provider:
        yield provider

import pytest

from support.beeps import SENTENCE, beeps
from support.recordings import plain
from support.servers import running


@pytest.fixture(scope="session")
def wav():
    return plain(beeps(SENTENCE))


@pytest.fixture(scope="session")
def server():
    with running() as address:
        yield address


@pytest.fixture(scope="session")
def cached_server():
    with running(cached=True) as address:
        yield address


@pytest.fixture(params=["server", "cached_server"], ids=["windowed", "cached"])
def live_server(request):
    return request.getfixturevalue(request.param)

import pytest

from support.recordings import plain
from support.servers import running
from support.tones import SENTENCE, beeps


def pytest_ignore_collect(collection_path, config):
    """`-m gpu` should not need the clients' packages, which the other files import."""
    if config.option.markexpr == "gpu" and collection_path.name != "test_same_as_command_line.py":
        return True
    return None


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

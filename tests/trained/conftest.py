"""The default model with its trained weights, loaded once for each device and shared by this whole folder.

A second of audio costs a CPU about a third of a second as a file, and several times that live, so keep the
audio short. TACHY_TEST_MODEL may name a folder of the same model, for a machine that cannot download it.
"""

import os

import pytest

import tachy
from support.servers import running
from tachy_engines.checkpoints import DEFAULT_MODEL


def pytest_itemcollected(item):
    """Whichever test comes first waits for a download of 2.5 GB, and on a GPU for the engines."""
    item.add_marker(pytest.mark.timeout(1800))


@pytest.fixture(scope="session")
def default_model():
    """What to give `--model`. `load_checkpoint` reads its vocabulary without starting an engine."""
    return os.environ.get("TACHY_TEST_MODEL") or DEFAULT_MODEL


@pytest.fixture(scope="session")
def recognizer(default_model, device):
    with tachy.load(default_model, device) as loaded:
        yield loaded


@pytest.fixture(scope="session")
def server(recognizer):
    """The only server here, as one that stops closes its recognizer."""
    with running(lambda: recognizer) as address:
        yield address

import pytest

from support.tones import ToneBackend, tone_recognizer


@pytest.fixture
def backend():
    return ToneBackend()


@pytest.fixture
def recognizer(backend):
    with tone_recognizer(backend, max_streams=3) as recognizer:
        yield recognizer
        backend.running.set()

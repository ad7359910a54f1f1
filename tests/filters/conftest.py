import pytest

from support.number_beeps import number_recognizer
from support.servers import running


@pytest.fixture(scope="module", params=[False, True], ids=["windowed", "cached"])
def number_server(request):
    with running(lambda: number_recognizer(request.param)) as address:
        yield address

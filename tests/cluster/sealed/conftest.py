"""These files are run by test_on_ray.py, in a namespace. Their names keep pytest from collecting them."""

import pytest

from support.speaker_heads import with_head
from support.tiny_models import tiny_model


@pytest.fixture(scope="session")
def cluster():
    from support.ray_cluster import local_cluster

    with local_cluster() as address:
        yield address


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ray") / "model"
    with_head(tiny_model("cache-aware"), folder)
    return folder

import json
from typing import NamedTuple

import pytest

from support.command_line import tachy
from support.tone_speech import untrained_model, write_manifest


class Taught(NamedTuple):
    before: object
    after: object
    manifest: object
    report: dict
    stderr: str


@pytest.fixture(scope="session")
def tone_manifest(tmp_path_factory):
    return write_manifest(tmp_path_factory.mktemp("tones"), 100)


@pytest.fixture(scope="session")
def teach(tone_manifest, tmp_path_factory):
    """Runs `tachy adapt` on the toy language, once for each kind of head and device."""
    taught = {}

    def teach(durations, device="cpu"):
        if (durations, device) not in taught:
            folder = tmp_path_factory.mktemp("taught")
            before, after = untrained_model(folder / "before", durations), folder / "after"
            result = tachy(
                *("adapt", tone_manifest, "--output", after, "--model", before, "--device", device),
                *(
                    "--steps",
                    300,
                    "--learning-rate",
                    0.02,
                    "--strength",
                    1,
                    "--threads",
                    1,
                    "--max-clip-seconds",
                    5,
                ),
            )
            assert result.exit_code == 0, result.stderr
            taught[durations, device] = Taught(
                before, after, tone_manifest, json.loads(result.stdout), result.stderr
            )
        return taught[durations, device]

    return teach


@pytest.fixture(params=[(), (0, 1, 2, 3, 4)], ids=["rnnt", "tdt"])
def taught(request, teach):
    return teach(request.param)

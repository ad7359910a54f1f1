"""A fault of the machine ends a run, names the limit, and marks no recording as bad."""

import errno

import pytest

from support.command_line import records, tachy
from tachy.audio import encoded


@pytest.mark.parametrize("options", [(), ("--live",)])
@pytest.mark.parametrize(
    ("error", "advice"),
    [(OSError(errno.EMFILE, "Too many open files"), "ulimit -n"), (MemoryError(), "memory")],
)
def test_the_run_ends_with_2_and_the_next_one_does_the_work(workspace, monkeypatch, options, error, advice):
    def fail(*_):
        raise error

    arguments = ("transcribe", "clips", "--format", "jsonl", *options)
    with monkeypatch.context() as patch:
        patch.setattr(encoded, "from_path", fail)
        result = tachy(*arguments, "--output", "out.jsonl")
        assert (result.exit_code, advice in result.stderr) == (2, True)
        result = tachy(*arguments)
        assert (result.exit_code, result.stdout, advice in result.stderr) == (2, "", True)
    assert tachy(*arguments, "--output", "out.jsonl").exit_code == 0
    assert ["text" in record for record in records((workspace / "out.jsonl").read_text())] == [True] * 3

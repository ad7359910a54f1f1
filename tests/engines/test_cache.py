import errno
import os
import shutil
import subprocess
import sys

import pytest

from tachy_engines import cache
from tachy_engines.cache import CONTENTS, cached
from tachy_engines.errors import TachyError

KEY = {"weights": "abc", "ranges": {"rows": (1, 2, 3)}}


def write_plan(folder):
    (folder / "plan").write_bytes(b"whole plan")


@pytest.mark.parametrize(
    "damage",
    [
        lambda entry: (entry / "plan").write_bytes(b"whole"),
        lambda entry: (entry / "plan").write_bytes(b"whale plan"),
        lambda entry: (entry / "plan").unlink(),
        lambda entry: (entry / CONTENTS).unlink(),
        lambda entry: (entry / CONTENTS).write_text('{"key": '),
        lambda entry: (entry / CONTENTS).write_text("[]"),
    ],
    ids=["cut short", "one byte", "gone", "unfinished", "contents cut short", "contents of another kind"],
)
def test_a_damaged_entry_is_rebuilt_and_a_whole_one_is_not(tmp_path, damage):
    builds = []

    def build(folder):
        builds.append(folder)
        write_plan(folder)

    entry = cached(tmp_path, KEY, build)
    cached(tmp_path, KEY, build)
    assert len(builds) == 1
    damage(entry)
    assert (cached(tmp_path, KEY, build) / "plan").read_bytes() == b"whole plan"
    assert len(builds) == 2


def test_two_processes_build_once(tmp_path):
    program = f"""
import pathlib, time
from tachy_engines import cache
from tachy_engines.cache import cached
def build(folder):
    print("built")
    (folder / "plan").write_text("half")
    time.sleep(0.5)
    (folder / "plan").write_text("whole")
print((cached(pathlib.Path({str(tmp_path)!r}), {{}}, build) / "plan").read_text())
"""
    processes = [subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) for _ in range(2)]
    assert sorted(process.communicate()[0].split() for process in processes) == [
        [b"built", b"whole"],
        [b"whole"],
    ]


def test_a_cache_that_cannot_be_written_names_the_setting(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(TachyError, match="TACHY_CACHE_DIR"):
        cached(tmp_path / "file" / "plans", KEY, write_plan)


def test_a_large_entry_is_read_through_only_after_it_has_changed(tmp_path, monkeypatch):
    read, checksum = [], cache._checksum
    monkeypatch.setenv("TACHY_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "REMEMBERED_BYTES", 1)
    monkeypatch.setattr(cache, "_checksum", lambda path: read.append(path) or checksum(path))
    entry = cached(tmp_path / "plans", KEY, write_plan)
    assert (cache.is_whole(entry, KEY), len(read)) == (True, 1)

    copy = shutil.copytree(entry, tmp_path / "copy")
    assert (cache.is_whole(copy, KEY), cache.is_whole(copy, KEY), len(read)) == (True, True, 2)

    (copy / "plan").write_bytes(b"whale plan")
    os.utime(copy / "plan", (1, 1))
    assert not cache.is_whole(copy, KEY)


def test_a_lack_of_descriptors_is_not_taken_for_damage(tmp_path, monkeypatch):
    def refuse(path):
        raise OSError(errno.EMFILE, "Too many open files")

    entry = cached(tmp_path, KEY, write_plan)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="Too many"):
        patch.setattr(cache, "_checksum", refuse)
        cached(tmp_path, KEY, write_plan)
    assert cache.is_whole(entry, KEY)

"""Runs the tests in sealed/ on one local Ray cluster, in a namespace, and reports each as a test here."""

import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.sealed import run_sealed, why_impossible

FILES = [Path(__file__).with_name("sealed") / name for name in ("batch_runs.py", "serving.py")]
NAMES = [name for file in FILES for name in re.findall(r"^def (test_\w+)", file.read_text(), re.MULTILINE)]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    if not find_spec("ray"):
        pytest.skip("needs the ray extra")
    if reason := why_impossible():
        pytest.skip(f"needs a network namespace with only loopback ({reason})")
    folder = tmp_path_factory.mktemp("sealed")
    options = [f"--junitxml={folder / 'report.xml'}", f"--basetemp={folder / 'tmp'}", "--timeout=180"]
    run = run_sealed(
        [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "--tb=short", *options, *FILES],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert run.returncode in (0, 1) and (folder / "report.xml").exists(), run.stdout
    return list(ElementTree.parse(folder / "report.xml").iter("testcase"))


@pytest.mark.parametrize("name", NAMES)
def test_on_ray(report, name):
    cases = [case for case in report if case.get("name") == name]
    assert cases, "it did not run"
    if faults := [
        part.text for case in cases for part in case if part.tag in ("failure", "error", "skipped")
    ]:
        pytest.fail("\n".join(map(str, faults)), pytrace=False)

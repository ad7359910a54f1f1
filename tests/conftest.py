"""Options and skips that every test shares."""

import os
import tempfile
from pathlib import Path

import pytest

from tachy_engines.devices import gpu_count

pytest.register_assert_rewrite("support")

TESTS = Path(__file__).parent
TRAINED = TESTS / "trained"
SHARED = Path(os.environ.get("TACHY_TEST_DATA") or Path(__file__).resolve().parents[2] / "shared")


def pytest_addoption(parser):
    parser.addoption("--opt-in", action="store_true", help="also run the tests with full-size seeded models")
    parser.addoption(
        "--no-skips", action="store_true", help="fail any skip but those of gpu and opt_in tests"
    )


def pytest_configure(config):
    """Keep the tests' graphs and plans out of the user's cache, and fp32 exact in whatever order they run."""
    os.environ.setdefault("NVIDIA_TF32_OVERRIDE", "0")
    if "TACHY_CACHE_DIR" not in os.environ:
        folder = tempfile.TemporaryDirectory(prefix="tachy-tests-")
        os.environ["TACHY_CACHE_DIR"] = folder.name
        config.add_cleanup(folder.cleanup)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """For `--dist loadgroup`: a file stays on one worker, and so do all that share the default model."""
    if config.pluginmanager.hasplugin("xdist"):
        for item in items:
            group = TRAINED if item.path.is_relative_to(TRAINED) else item.path
            item.add_marker(pytest.mark.xdist_group(group.relative_to(TESTS).as_posix()))


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not gpu_count():
        pytest.skip("needs an NVIDIA GPU")
    if item.get_closest_marker("opt_in") and not item.config.getoption("--opt-in"):
        pytest.skip("runs only with --opt-in")


def _refuse_skip(report, config):
    if report.skipped and config.getoption("--no-skips"):
        report.outcome = "failed"
        report.longrepr = f"skipped under --no-skips: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if item.get_closest_marker("gpu") or item.get_closest_marker("opt_in"):
        return report
    return _refuse_skip(report, item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _refuse_skip((yield), collector.config)


@pytest.fixture(scope="session")
def shared():
    """The folder of public speech, audio formats and model configs that the repository does not hold."""
    if not (SHARED / "speech").is_dir():
        pytest.skip(f"needs the test data in {SHARED} (or set TACHY_TEST_DATA)")
    return SHARED


@pytest.fixture(scope="session", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param

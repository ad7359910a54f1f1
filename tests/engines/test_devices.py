import pytest

from tachy_engines import devices
from tachy_engines.devices import resolve_devices
from tachy_engines.errors import DeviceError, OptionError


@pytest.fixture
def machine(monkeypatch):
    def set_up(gpus, missing=()):
        monkeypatch.setattr(devices, "gpu_count", lambda: gpus)
        monkeypatch.setattr(devices, "missing_gpu_packages", lambda: list(missing))

    return set_up


def test_auto_warns_and_names_the_install_command_when_a_gpu_lacks_tensorrt(machine, caplog):
    machine(1, ["TensorRT"])
    assert resolve_devices("auto") == ["cpu"]
    assert "needs TensorRT" in caplog.text
    assert "pip install '.[gpu]'" in caplog.text


@pytest.mark.parametrize(
    ("gpus", "missing", "device", "message"),
    [
        (0, [], "cuda", "No NVIDIA GPU"),
        (1, ["pycuda"], "cuda", "needs pycuda"),
        (2, [], "cuda:0,2", "no cuda:2"),
    ],
)
def test_cuda_never_falls_back(machine, gpus, missing, device, message):
    machine(gpus, missing)
    with pytest.raises(DeviceError, match=message):
        resolve_devices(device)


@pytest.mark.parametrize(
    ("device", "replicas"),
    [
        ("auto", ["cuda:0"]),
        ("cuda", ["cuda:0"]),
        (" CUDA:1", ["cuda:1"]),
        ("cuda:0,0", ["cuda:0", "cuda:0"]),
        ("cuda:all", ["cuda:0", "cuda:1"]),
        ("cpu,cpu", ["cpu", "cpu"]),
    ],
)
def test_names(machine, device, replicas):
    machine(2)
    assert resolve_devices(device) == replicas


@pytest.mark.parametrize("device", ["gpu", "cuda:", "cuda:-1", "cuda:0,", "cpu,cuda", ""])
def test_an_unknown_name_lists_the_known(device):
    with pytest.raises(OptionError, match="auto, cpu, cuda"):
        resolve_devices(device)

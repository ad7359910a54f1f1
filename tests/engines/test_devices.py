import pytest

from tachy_engines import devices
from tachy_engines.cuda.hardware import Card, Hardware
from tachy_engines.cuda.runtime_choice import chosen_runtime, portable_asked, way_out
from tachy_engines.devices import resolve_devices
from tachy_engines.errors import DeviceError, OptionError

T4, V100 = Card("Tesla T4", 75), Card("Tesla V100", 70)


@pytest.fixture
def machine(monkeypatch):
    def set_up(cards, missing=(), cuda=(13, 0)):
        monkeypatch.setattr(devices, "find_hardware", lambda: Hardware(cuda, cards))
        monkeypatch.setattr("importlib.util.find_spec", lambda module: None if module in missing else module)

    monkeypatch.delenv("TACHY_RUNTIME", raising=False)

    return set_up


@pytest.mark.parametrize(
    ("facts", "words"),
    [
        (
            {"cards": [T4], "missing": ["tensorrt", "tensorrt_rtx"]},
            "needs TensorRT. In tachy's folder run `python scripts/install-gpu gpu`",
        ),
        ({"cards": [T4], "missing": ["pycuda"]}, "needs pycuda"),
        (
            {"cards": [T4], "cuda": (12, 8), "missing": ["pycuda"]},
            "CUDA 12.8, and the GPU runtime needs CUDA 13. Install driver 580",
        ),
        ({"cards": [V100], "cuda": (12, 8)}, "(Tesla V100) has compute capability 7.0"),
    ],
)
def test_auto_explains_and_takes_the_cpu_where_cuda_explains_and_stops(machine, caplog, facts, words):
    machine(**facts)
    assert resolve_devices("auto") == ["cpu"] and words in caplog.text
    with pytest.raises(DeviceError) as refusal:
        resolve_devices("cuda")
    assert words in str(refusal.value)


def test_an_old_card_is_passed_over_unless_it_is_asked_for(machine, caplog):
    machine([V100, T4])
    assert resolve_devices("auto") == resolve_devices("cuda:1") == ["cuda:1"] and not caplog.text
    with pytest.raises(DeviceError, match="V100"):
        resolve_devices("cuda:all")


@pytest.mark.parametrize(("cards", "message"), [([], "No NVIDIA GPU"), ([T4, T4], "no cuda:2")])
def test_cuda_never_falls_back(machine, cards, message):
    machine(cards)
    with pytest.raises(DeviceError, match=message):
        resolve_devices("cuda:0,2")


def test_int8_takes_the_cpu(machine, caplog):
    machine([T4])
    assert resolve_devices("auto", "int8") == ["cpu"] and "int8" in caplog.text
    with pytest.raises(OptionError, match="--device cpu"):
        resolve_devices("cuda", "int8")


def test_the_user_chooses_the_runtime_and_gets_no_other(machine, monkeypatch):
    machine([T4])
    assert chosen_runtime() == "tensorrt" and "TACHY_RUNTIME=rtx" in way_out("tensorrt")
    machine([T4], ["tensorrt"])
    assert chosen_runtime() == "rtx"
    monkeypatch.setenv("TACHY_RUNTIME", "rtx")
    machine([T4])
    assert chosen_runtime() == "rtx"
    machine([T4], ["tensorrt_rtx"])
    with pytest.raises(DeviceError, match=r"needs TensorRT-RTX.*install-gpu rtx"):
        resolve_devices("cuda")


@pytest.mark.parametrize(
    ("name", "read"), [("TACHY_RUNTIME", chosen_runtime), ("TACHY_PORTABLE", portable_asked)]
)
def test_an_unknown_setting_is_refused(monkeypatch, name, read):
    monkeypatch.setenv(name, "fast")
    with pytest.raises(OptionError, match=f"{name} is 'fast'. Use"):
        read()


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
    machine([T4, T4])
    assert resolve_devices(device) == replicas


@pytest.mark.parametrize("device", ["gpu", "cuda:", "cuda:-1", "cuda:0,", "cpu,cuda", ""])
def test_an_unknown_name_lists_the_known(device):
    with pytest.raises(OptionError, match="auto, cpu, cuda"):
        resolve_devices(device)

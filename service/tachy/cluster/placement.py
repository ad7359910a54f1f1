"""What one replica asks of the cluster, and how it opens its model there."""

from dataclasses import asdict, replace
from typing import Any, Self

import ray

from tachy.recognizer import Recognizer, load
from tachy_engines.errors import OptionError
from tachy_engines.options import EngineOptions, ModelChoice


class Placement(ModelChoice):
    """Its device is `cpu` or `cuda`. Ray shows a replica only its own GPU."""

    @classmethod
    def of(cls, model: str, device: str, engine: EngineOptions) -> Self:
        device = checked_device(device)
        if device == "auto":
            device = "cuda" if ray.cluster_resources().get("GPU") and engine.precision != "int8" else "cpu"
        if device == "cpu":
            # Left alone, every replica on a node would use all of its cores.
            engine = replace(engine, threads=engine.threads or 1)
        return cls(model, device, engine)

    @property
    def resources(self) -> dict[str, Any]:
        return {"num_cpus": self.engine.threads or 1, "num_gpus": int(self.device == "cuda")}

    def room(self) -> int:
        """How many replicas the cluster's present nodes can hold."""
        needs = {"CPU": self.resources["num_cpus"], "GPU": self.resources["num_gpus"]}
        return sum(
            min(int(node["Resources"].get(kind, 0)) // count for kind, count in needs.items() if count)
            for node in ray.nodes()
            if node["Alive"]
        )

    def open(self) -> Recognizer:
        return load(self.model, self.device, **asdict(self.engine))


def checked_device(device: str) -> str:
    name = device.strip().lower()
    if name not in ("auto", "cpu", "cuda", "cuda:all"):
        raise OptionError(f"Ray chooses each replica's device, so use auto, cpu or cuda, not {device!r}.")
    return name.removesuffix(":all")

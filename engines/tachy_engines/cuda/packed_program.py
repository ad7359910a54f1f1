"""What is built once for a packed encoder: its weights, its graphs and the order they run in."""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from tachy_engines.cache import TENSOR_SUFFIX, share
from tachy_engines.cuda.packing import ENGINE_FRAMES
from tachy_engines.cuda.plans import PlanRecipe, Plans
from tachy_engines.graphs.conformer_packed import packed_encoder_graph
from tachy_engines.graphs.stages import FRAMES, GraphRun, KernelRun, Place, cut_into_stages
from tachy_engines.progress import progress

NAME = "encoder"
PROGRAM = "program.json"
KERNEL_FILES = "packed.cuh", "packed_features.cu", "packed_subsampling.cu", "packed_layers.cu"


class SavedGraph(NamedTuple):
    path: Path
    input_shapes: dict[str, Sequence[int | str]]

    def save(self, path: Path) -> None:
        path.write_bytes(self.path.read_bytes())


@dataclass(frozen=True)
class PackedProgram:
    file: Path
    graphs: list[SavedGraph]
    runs: list[GraphRun | KernelRun]
    weights: dict[Path, int]
    """Each one's offset on the device."""
    weight_bytes: int
    work_bytes: int
    """For each frame."""

    def recipes(self) -> list[PlanRecipe]:
        profiles = [{FRAMES: (frames,) * 3} for frames in ENGINE_FRAMES]
        return [
            PlanRecipe(
                f"{NAME}'s stage {number}",
                partial(SavedGraph, *graph),
                profiles,
                hashlib.sha256(graph.path.read_bytes()).hexdigest(),
            )
            for number, graph in enumerate(self.graphs, 1)
        ]


def fetch_program(plans: Plans, longest: int, *, frozen: bool = False) -> PackedProgram:
    """Its weights are files that are named by their content, so programs that have the same share them."""

    def build(folder: Path) -> list[Path]:
        with progress(f"Writing the {NAME}'s weights, once"):
            whole = packed_encoder_graph(plans.checkpoint, longest, frozen=frozen).definition
            stages = cut_into_stages(whole, lambda data: share(plans.tensors, data, TENSOR_SUFFIX).name)
        for number, graph in enumerate(stages.graphs):
            (folder / f"{number}.onnx").write_bytes(graph.onnx)
        program = stages._asdict() | {
            "graphs": [graph.input_shapes for graph in stages.graphs],
            "runs": [run._asdict() for run in stages.runs],
            "tensors": os.path.relpath(plans.tensors, folder),
        }
        (folder / PROGRAM).write_text(json.dumps(program), encoding="utf-8")
        return [plans.tensors / name for name in stages.weights]

    folder = plans.fetch_folder(NAME, {"longest": longest, "frozen": frozen}, build)
    program = json.loads((folder / PROGRAM).read_bytes())
    return PackedProgram(
        folder / PROGRAM,
        [SavedGraph(folder / f"{number}.onnx", shapes) for number, shapes in enumerate(program["graphs"])],
        [*map(_read_run, program["runs"])],
        {folder / program["tensors"] / name: offset for name, offset in program["weights"].items()},
        program["weight_bytes"],
        program["work_bytes"],
    )


def _read_run(run: dict[str, Any]) -> GraphRun | KernelRun:
    if "graph" in run:
        return GraphRun(run["graph"], {name: Place(*place) for name, place in run["tensors"].items()})
    return KernelRun(**run)._replace(tensors=[Place(*place) for place in run["tensors"]])

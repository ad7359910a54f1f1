"""What is built once for a packed encoder: its weights, its graphs and the order they run in."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from tachy_engines.cuda.packing import ENGINE_FRAMES
from tachy_engines.cuda.plans import PlanRecipe, Plans
from tachy_engines.graphs.conformer_packed import packed_encoder_graph
from tachy_engines.graphs.stages import FRAMES, GraphRun, KernelRun, Place, cut_into_stages
from tachy_engines.progress import progress

NAME = "encoder"
PROGRAM, WEIGHTS_FILE = "program.json", "weights.bin"
KERNEL_FILES = "packed.cuh", "packed_features.cu", "packed_subsampling.cu", "packed_layers.cu"


class SavedGraph(NamedTuple):
    path: Path
    input_shapes: dict[str, Sequence[int | str]]

    def save(self, path: Path) -> None:
        path.write_bytes(self.path.read_bytes())


@dataclass(frozen=True)
class PackedProgram:
    folder: Path
    graphs: list[SavedGraph]
    runs: list[GraphRun | KernelRun]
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


def fetch_program(plans: Plans, longest: int) -> PackedProgram:
    def build(folder: Path) -> None:
        with progress(f"Writing the {NAME}'s weights, once"), (folder / WEIGHTS_FILE).open("wb") as weights:
            stages = cut_into_stages(packed_encoder_graph(plans.checkpoint, longest).definition, weights)
        for number, graph in enumerate(stages.graphs):
            (folder / f"{number}.onnx").write_bytes(graph.onnx)
        program = {
            "graphs": [graph.input_shapes for graph in stages.graphs],
            "runs": [run._asdict() for run in stages.runs],
            "work_bytes": stages.work_bytes,
        }
        (folder / PROGRAM).write_text(json.dumps(program), encoding="utf-8")

    folder = plans.fetch_folder(NAME, {"longest": longest}, build)
    program = json.loads((folder / PROGRAM).read_bytes())
    graphs = [
        SavedGraph(folder / f"{number}.onnx", shapes) for number, shapes in enumerate(program["graphs"])
    ]
    return PackedProgram(folder, graphs, [*map(_read_run, program["runs"])], program["work_bytes"])


def _read_run(run: dict[str, Any]) -> GraphRun | KernelRun:
    if "graph" in run:
        return GraphRun(run["graph"], {name: Place(*place) for name, place in run["tensors"].items()})
    return KernelRun(**run)._replace(tensors=[Place(*place) for place in run["tensors"]])

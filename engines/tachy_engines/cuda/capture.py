"""CUDA graphs, which pycuda lacks."""

from collections.abc import Callable
from typing import Any

from cuda.bindings import driver

from tachy_engines.cuda.gpu import Gpu, checked

_LOOP_NODES = {
    getattr(driver.CUgraphNodeType, f"CU_GRAPH_NODE_TYPE_{kind}")
    for kind in ("KERNEL", "EMPTY", "MEMCPY", "MEMSET", "GRAPH", "CONDITIONAL")
}
"""What CUDA allows inside a `while` node."""


class CapturedGraph:
    def __init__(self, gpu: Gpu, stream: Any, graph: Any) -> None:
        self._stream = driver.CUstream(stream.handle)
        self._executable = checked(driver.cuGraphInstantiate(graph, 0))
        gpu.resources.callback(driver.cuGraphExecDestroy, self._executable)
        checked(driver.cuGraphUpload(self._executable, self._stream))  # or the first launch would allocate

    def launch(self) -> None:
        checked(driver.cuGraphLaunch(self._executable, self._stream))


def capture(gpu: Gpu, stream: Any, enqueue: Callable[[], None]) -> CapturedGraph:
    """What `enqueue` puts on `stream`, as one launch."""
    graph = checked(driver.cuGraphCreate(0))
    try:
        _record(stream, graph, enqueue)
        return CapturedGraph(gpu, stream, graph)
    finally:
        driver.cuGraphDestroy(graph)


def barred_from_loops(stream: Any, enqueue: Callable[[], None]) -> set[str]:
    """The kinds of node, of those that `enqueue` makes, that `capture_loop` cannot take."""
    graph = checked(driver.cuGraphCreate(0))
    try:
        _record(stream, graph, enqueue)
        count = driver.cuGraphGetNodes(graph, 0)[2]
        kinds = {
            checked(driver.cuGraphNodeGetType(node)) for node in checked(driver.cuGraphGetNodes(graph, count))
        }
        return {kind.name for kind in kinds - _LOOP_NODES}
    finally:
        driver.cuGraphDestroy(graph)


def capture_loop(gpu: Gpu, stream: Any, enqueue_body: Callable[[int], None]) -> CapturedGraph:
    """A loop that runs on the device, until a kernel clears the condition that the body is given."""
    graph = checked(driver.cuGraphCreate(0))
    gpu.resources.callback(driver.cuGraphDestroy, graph)  # It owns the condition.
    context = checked(driver.cuCtxGetCurrent())
    condition = checked(
        driver.cuGraphConditionalHandleCreate(graph, context, 1, driver.CU_GRAPH_COND_ASSIGN_DEFAULT)
    )
    node = driver.CUgraphNodeParams()
    node.type = driver.CUgraphNodeType.CU_GRAPH_NODE_TYPE_CONDITIONAL
    node.conditional.handle = condition
    node.conditional.type = driver.CUgraphConditionalNodeType.CU_GRAPH_COND_TYPE_WHILE
    node.conditional.size = 1
    node.conditional.ctx = context
    checked(driver.cuGraphAddNode(graph, None, None, 0, node))
    _record(stream, node.conditional.phGraph_out[0], lambda: enqueue_body(int(condition)))
    return CapturedGraph(gpu, stream, graph)


def _record(stream: Any, graph: Any, enqueue: Callable[[], None]) -> None:
    # Thread-local, so that other replicas may go on with their own work.
    mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
    checked(driver.cuStreamBeginCaptureToGraph(stream.handle, graph, None, None, 0, mode))
    try:
        enqueue()
    finally:
        ended = driver.cuStreamEndCapture(stream.handle)
    checked(ended)

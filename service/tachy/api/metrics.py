"""Prometheus metrics. Each app has its own registry, so that several can share a process."""

from collections.abc import Sequence

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from tachy.audio import SAMPLE_RATE
from tachy.scheduler import BatchReport, Scheduler

SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120, 600)
SHARES = (0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 1)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def gauge(name: str, meaning: str) -> Gauge:
            return Gauge(name, meaning, registry=registry)

        def histogram(name: str, meaning: str, buckets: Sequence[float], *labels: str) -> Histogram:
            return Histogram(name, meaning, labels, buckets=buckets, registry=registry)

        self.ready = gauge("tachy_ready", "1 while the server takes work")
        self.open_requests = gauge("tachy_open_requests", "Uploads accepted and not yet answered")
        self.open_streams = gauge("tachy_open_streams", "Live streams that are open")
        self.open_connections = gauge("tachy_open_connections", "Connections that are open, idle ones too")
        self.dropped_connections = Counter(
            "tachy_dropped_connections", "Connections closed at a limit", ["reason"], registry=registry
        )
        self._queued_seconds = gauge("tachy_queued_audio_seconds", "Audio that waits for the device")
        self._gpu_memory = gauge("tachy_gpu_memory_bytes", "GPU memory in use; 0 on a CPU")
        self._requests = Counter(
            "tachy_requests", "Requests answered and sockets closed", ["route", "status"], registry=registry
        )
        audio = Counter("tachy_audio_seconds", "Audio transcribed", ["mode"], registry=registry)
        self._file_audio, self.live_audio = audio.labels("file"), audio.labels("live")
        self._latency = histogram(
            "tachy_request_latency_seconds",
            "From a request's headers to the end of its answer, for status 200",
            SECONDS,
            "route",
        )
        self._queue_wait = histogram(
            "tachy_queue_wait_seconds", "How long a row waited for its batch", SECONDS
        )
        self._batch_fill = histogram(
            "tachy_batch_fill_ratio", "A batch's audio as a share of what it could hold", SHARES
        )
        self._batch_rows = histogram("tachy_batch_rows", "Rows in a batch", [2**power for power in range(12)])

    def count_request(self, route: str, status: int, seconds: float, audio_seconds: float) -> None:
        self._requests.labels(route, status).inc()
        if status == 200:
            self._latency.labels(route).observe(seconds)
            self._file_audio.inc(audio_seconds)

    def watch(self, scheduler: Scheduler) -> None:
        self._queued_seconds.set_function(lambda: scheduler.queued_samples / SAMPLE_RATE)
        self._gpu_memory.set_function(lambda: scheduler.memory_bytes)
        scheduler.on_batch(self._count_batch)

    def _count_batch(self, report: BatchReport) -> None:
        self._batch_rows.observe(report.rows)
        self._batch_fill.observe(report.samples / report.capacity_samples)
        for wait in report.waits:
            self._queue_wait.observe(wait)

"""Adding up the Prometheus metrics of a server's processes.

Each worker pushes snapshots to the main process, and the one that is scraped gets the latest of all back.
"""

import pickle
from collections.abc import Iterable

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.samples import Sample

PUSH_SECONDS = 0.25
FROM_MAIN = frozenset({"tachy_ready", "process_start_time_seconds", "process_max_fds"})
"""These are not added up. The first snapshot, which is the main process's, gives them."""


def snapshot(collector: Collector, process: str) -> bytes:
    """Pickled, so that the main process can pass it on unread."""
    families = list(collector.collect())
    busy = CounterMetricFamily("tachy_process_cpu_seconds", "Processor time by process", labels=["process"])
    held = GaugeMetricFamily("tachy_process_resident_memory_bytes", "Memory by process", labels=["process"])
    for family in families:
        for labelled in (busy, held):
            if labelled.name == f"tachy_{family.name}":
                labelled.add_metric([process], family.samples[0].value)
    return pickle.dumps([*families, busy, held])


def without_gauges(snapshots: Iterable[bytes]) -> bytes:
    """What stays of workers that have ended, so that no counter falls."""
    return pickle.dumps([family for family in Total(snapshots).collect() if family.type != "gauge"])


class Total(Collector):
    def __init__(self, snapshots: Iterable[bytes]) -> None:
        self._snapshots = snapshots

    def collect(self) -> Iterable[Metric]:
        families: dict[str, Metric] = {}
        samples: dict[str, dict[object, Sample]] = {}
        for family in (family for one in self._snapshots if one for family in pickle.loads(one)):
            families.setdefault(family.name, family)
            known = samples.setdefault(family.name, {})
            for sample in family.samples:
                key = sample.name, tuple(sample.labels.items())
                if key not in known:
                    known[key] = sample
                elif sample.name.endswith("_created"):
                    known[key] = sample._replace(value=min(known[key].value, sample.value))
                elif family.name not in FROM_MAIN:
                    known[key] = sample._replace(value=known[key].value + sample.value)
        for name, family in families.items():
            family.samples = list(samples[name].values())
        return families.values()

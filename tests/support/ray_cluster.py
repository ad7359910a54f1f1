"""A local Ray cluster, and a look inside its Serve replicas. Only for use under `support.sealed`."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import ray
import yaml
from ray import serve

from support.sealed import is_sealed

CONFIG = Path(__file__).parents[2] / "deploy" / "serve.yaml"


@contextmanager
def local_cluster():
    """Its address. It has room for two CPU replicas, and claims one GPU."""
    assert is_sealed(), "Ray contacts other hosts: run these through tests/cluster/test_on_ray.py"
    context = ray.init(
        address="local",
        num_cpus=2,
        num_gpus=1,
        include_dashboard=False,
        object_store_memory=200 * 2**20,
        log_to_driver=False,
    )
    try:
        yield context.address_info["gcs_address"]
    finally:
        ray.shutdown()


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.2)
    return value


def deploy(address, folder, replicas, **args):
    """The shipped config, through Serve's own command, with other args and a fixed number of replicas."""
    config = yaml.safe_load(CONFIG.read_text())
    (application,) = config["applications"]
    application["args"] |= args
    application["deployments"][0]["autoscaling_config"] |= {
        "min_replicas": replicas,
        "max_replicas": replicas,
    }
    (path := folder / "serve.yaml").write_text(yaml.safe_dump(config))
    command = [sys.executable, "-c", "from ray.serve.scripts import cli; cli()", "run", path]
    subprocess.run([*command, "--address", address, "--non-blocking"], check=True)
    return "http://{host}:{port}".format(**config["http_options"])


def is_running(replicas):
    status = serve.status().applications["tachy"]
    assert status.status != "DEPLOY_FAILED", status
    return status.status == "RUNNING" and status.deployments["tachy"].replica_states == {"RUNNING": replicas}


class Replica(NamedTuple):
    actor: object
    pid: int
    requests: int
    streams: int


def on_service(actor, action):
    """What `action` returns for a replica's `Service`."""

    def call(_):
        return action(serve.get_replica_context().servable_object.service)

    return ray.get(actor.__ray_call__.remote(call), timeout=60)


def replica_names():
    """Of those that are starting too, which cannot be looked into yet."""
    names = ray.util.list_named_actors(all_namespaces=True)
    return [name for name in names if name["name"].startswith("SERVE_REPLICA")]


def wait_for_replacement(names_before):
    """Serve's status says that both replicas run until it has noticed the loss of one."""
    eventually(lambda: any(name not in names_before for name in replica_names()))
    eventually(lambda: is_running(2) and len(replica_names()) == 2)


def replicas():
    actors = [ray.get_actor(**name) for name in replica_names()]
    return [
        Replica(actor, *on_service(actor, lambda s: (os.getpid(), s.requests.used, len(s.sessions))))
        for actor in actors
    ]

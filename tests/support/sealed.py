"""Running a command where it can reach nothing but its own loopback, as Ray contacts other hosts.

The command also has its own process ids, so whatever it started ends with it.
"""

import fcntl
import os
import socket
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
QUIET_RAY = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def why_impossible():
    try:
        tried = subprocess.run([*UNSHARE, sys.executable, __file__, "true"], capture_output=True, text=True)
    except OSError as error:
        return str(error)
    return tried.stderr.strip() or "unshare failed" if tried.returncode else None


def run_sealed(command, **options):
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory(prefix="ray", dir="/tmp") as home:
        # Without this file, Ray asks the clouds' metadata addresses where it is.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("RAY_") and not name.lower().endswith("_proxy")
        }
        # Each of Ray's many processes would compile thousands of modules again.
        inherited.pop("PYTHONDONTWRITEBYTECODE", None)
        environment = inherited | QUIET_RAY | {"HOME": home, "RAY_TMPDIR": home}
        return subprocess.run([*UNSHARE, sys.executable, __file__, *command], env=environment, **options)


def is_sealed():
    return (
        [name for _, name in socket.if_nameindex()] == ["lo"]
        and QUIET_RAY.items() <= os.environ.items()
        and (Path.home() / "ray_bootstrap_config.yaml").is_file()
    )


if __name__ == "__main__":
    if (interfaces := [name for _, name in socket.if_nameindex()]) != ["lo"]:
        sys.exit(f"the namespace has more than loopback: {interfaces}")
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    child = os.spawnvp(os.P_NOWAIT, sys.argv[1], sys.argv[1:])
    while (ended := os.wait())[0] != child:  # As process 1, this inherits every orphan.
        pass
    sys.exit(os.waitstatus_to_exitcode(ended[1]))

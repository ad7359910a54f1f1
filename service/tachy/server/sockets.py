"""The server's listening sockets."""

import logging
import socket
import sys
from contextlib import suppress

from tachy.api.access import is_loopback
from tachy.api.settings import ServerSettings
from tachy_engines.errors import OptionError

log = logging.getLogger("tachy")

BACKLOG = 4096
CAN_SHARE_A_PORT = sys.platform == "linux"
"""Other systems do not spread connections over the sockets of one port."""


def listen(settings: ServerSettings, shared_port: int | None = None) -> socket.socket:
    """Bound before the model loads, so that a port in use is found at once."""
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server(
            (settings.host, shared_port or settings.port),
            family=family,
            backlog=BACKLOG,
            reuse_port=shared_port is not None,
            dualstack_ipv6=settings.host == "::",
        )
    except (OSError, TypeError, ValueError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise OptionError(
            f"Cannot listen on {settings.host} port {settings.port}: {cause}. Use another --host or --port."
        ) from None


def listen_together(settings: ServerSettings, count: int) -> list[socket.socket]:
    """Sockets on one port. The kernel spreads connections over them; on one socket, one worker takes most."""
    if not CAN_SHARE_A_PORT:
        raise OptionError("Several workers need Linux. Use --workers 1.")
    # Bound alone first, or a second server on this port would silently take half of the first one's clients.
    with listen(settings) as alone:
        port = alone.getsockname()[1]
    return [listen(settings, port) for _ in range(count)]


def url_of(settings: ServerSettings, listener: socket.socket) -> str:
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    return f"http://{host}:{listener.getsockname()[1]}"


def announce(settings: ServerSettings, url: str) -> None:
    if settings.api_key is None and not is_loopback(settings.host):
        log.warning("Anyone who can reach %s can use it. Set --api-key to require a key.", url)
    log.info("Listening at %s, and loading the model", url)


def raise_open_file_limit() -> None:
    """The usual soft limit is 1,024, and each connection takes one."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))

"""What an app needs to know of the other processes that serve the same port."""

from prometheus_client.registry import Collector


class Peers:
    """For a lone process, which has none. A worker has a subclass in its place."""

    is_replacement = False
    """Whether the others were serving before this process began."""

    @property
    def ready(self) -> bool:
        return True

    async def metrics(self, own: Collector) -> Collector:
        """The whole server's."""
        return own

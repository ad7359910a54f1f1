"""What an app needs to know of the other processes that serve the same port."""

from prometheus_client.registry import Collector


class Peers:
    """There are none. A worker has `tachy.server.worker.Crew` in its place."""

    late = False
    """Whether the others were serving before this process began."""

    @property
    def ready(self) -> bool:
        return True

    def take_request(self, own_requests: int, limit: int) -> bool:
        return own_requests < limit

    def give_back_request(self) -> None:
        pass

    async def figures(self, own: Collector) -> Collector:
        """The whole server's."""
        return own

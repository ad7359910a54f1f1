"""A reverse proxy on loopback. It can end TLS, and it can cut the way to its server as a crash would."""

import asyncio
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress

import httpx

HOST_NAME = "tachy.test"
"""The tests' browser finds it at 127.0.0.1, and unlike that address trusts it only over HTTPS."""


def self_signed(folder):
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = ["openssl", "req", "-x509", "-nodes", "-newkey", "rsa:2048", "-subj", f"/CN={HOST_NAME}"]
    subprocess.run([*request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context


class Proxy:
    def __init__(self, server, loop):
        self.sent = bytearray()
        """All that went to the server."""
        self._loop, self._writers = loop, set()
        self.lead_to(server)

    def lead_to(self, server):
        self._port = httpx.URL(server.url).port

    def cut(self):
        self._port = None
        self._loop.call_soon_threadsafe(self._abort_all)

    def _abort_all(self):
        for writer in self._writers:
            writer.transport.abort()

    async def relay(self, from_client, to_client):
        writers = [to_client]
        with suppress(OSError):
            if self._port:
                from_server, to_server = await asyncio.open_connection("127.0.0.1", self._port)
                writers.append(to_server)
                self._writers.update(writers)
                await asyncio.gather(
                    _copy(from_client, to_server, self.sent), _copy(from_server, to_client, bytearray())
                )
        self._writers.difference_update(writers)
        for writer in writers:
            writer.transport.abort()


async def _copy(reader, writer, record):
    with suppress(OSError):
        while data := await reader.read(2**16):
            record += data
            writer.write(data)
            await writer.drain()
    writer.close()


@contextmanager
def proxy_to(server, host="127.0.0.1", tls=None):
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    proxy = Proxy(server, loop)

    def run(coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, loop).result(60)

    async def close():
        listener.close()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)

    listener = run(
        asyncio.start_server(proxy.relay, "127.0.0.1", 0, ssl=tls, ssl_handshake_timeout=tls and 20)
    )
    proxy.url = f"{'https' if tls else 'http'}://{host}:{listener.sockets[0].getsockname()[1]}"
    try:
        yield proxy
    finally:
        proxy.cut()
        run(close())
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()

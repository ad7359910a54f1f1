"""The processor time that running processes spend on one live message, as a proxy's and a replica's.

Opens --streams sockets to a server on this machine, sends each 160 ms of silence every 160 ms, and divides
each process's user and system time, until the last socket has closed, by the number of messages.
"""

import argparse
import asyncio
import json

import psutil
from websockets.asyncio.client import ClientConnection, connect

INTERVAL = 0.16
MESSAGE = bytes(round(INTERVAL * 16_000) * 2)


async def speak(socket: ClientConnection, start: float, messages: int) -> None:
    for number in range(messages):
        await asyncio.sleep(start + number * INTERVAL - asyncio.get_running_loop().time())
        await socket.send(MESSAGE)
    await socket.send('{"type": "CloseStream"}')
    async for _ in socket:
        pass


async def measure(port: int, pids: list[int], streams: int, messages: int) -> dict[int, float]:
    url = f"ws://127.0.0.1:{port}/v1/listen?encoding=linear16&sample_rate=16000"
    sockets = [await connect(url, proxy=None, max_queue=None, compression=None) for _ in range(streams)]

    def spent(pid: int) -> float:
        return sum(psutil.Process(pid).cpu_times()[:2])

    before, now = {pid: spent(pid) for pid in pids}, asyncio.get_running_loop().time()
    async with asyncio.timeout(60 + messages * INTERVAL):
        await asyncio.gather(
            *(speak(socket, now + INTERVAL * n / streams, messages) for n, socket in enumerate(sockets))
        )
    return {pid: round(1000 * (spent(pid) - before[pid]) / (streams * messages), 3) for pid in pids}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pids", type=int, nargs="+", metavar="PID")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--streams", type=int, default=40)
    parser.add_argument("--messages", type=int, default=60, help="for each stream")
    given = parser.parse_args()
    cost = asyncio.run(measure(given.port, given.pids, given.streams, given.messages))
    print(json.dumps({"streams": given.streams, "milliseconds_a_message": cost}))

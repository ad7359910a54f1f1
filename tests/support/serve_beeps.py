"""`python -m support.serve_beeps ORDER cached|windowed serve ...`: the command, on the beep back end.

The file ORDER may say `load` (keep loading), `stall` or `fail`.
"""

import sys
from pathlib import Path

import tachy.cli
import tachy.recognizer
from support.servers import wait_until
from support.tones import BeepBackend


def order():
    return order_path.read_text() if order_path.exists() else "run"


class OrderedBackend(BeepBackend):
    def _begin(self, rows):
        if order() == "stall":
            print("stalled", file=sys.stderr, flush=True)
        wait_until(lambda: order() not in ("stall", ""), 60)
        if order() == "fail":
            raise RuntimeError("an illegal memory access")


def load(*_, max_streams, **__):
    wait_until(lambda: order() != "load", 60)
    return OrderedBackend(cached, slots=max_streams).recognizer(max_streams)


if __name__ == "__main__":
    order_path, cached = Path(sys.argv.pop(1)), sys.argv.pop(1) == "cached"
    tachy.recognizer.load = load
    tachy.cli.main()

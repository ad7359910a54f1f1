"""What kernels/greedy.cu is compiled with."""

from tachy_engines.config import HeadConfig
from tachy_engines.graphs.head import logit_width, state_width

THREADS = 256


def greedy_defines(head: HeadConfig, half: bool) -> dict[str, object]:
    return {
        "HALF": int(half),
        "BLANK": head.blank,
        "LOGIT_WIDTH": logit_width(head),
        "DURATION_COUNT": len(head.durations),
        "MAX_SYMBOLS": head.max_symbols,
        "STATE_WIDTH": state_width(head),
        "THREADS": THREADS,
        "DURATIONS": "{" + ",".join(map(str, head.durations)) + "}",
    }

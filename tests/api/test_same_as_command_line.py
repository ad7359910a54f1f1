"""It needs none of the clients' packages, so that it runs on a bare GPU machine."""

import subprocess
import sys

from support.servers import process
from tachy.audio import sample_clip_path


def test_a_post_gives_the_command_lines_text(device, tmp_path):
    model = ("--model", "starter", "--device", device)
    command = [sys.executable, "-m", "tachy.cli", "transcribe", str(sample_clip_path()), *model]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    with process(tmp_path / "log", "-m", "tachy.cli", "serve", "--port", "0", *model) as server:
        assert server.http.get("/health").json()["devices"][0].startswith(device)
        assert server.post(sample_clip_path().read_bytes()).json() == {"text": printed}
        assert (server.metric("tachy_gpu_memory_bytes") > 0) == (device == "cuda")
    assert len(printed.split()) > 10

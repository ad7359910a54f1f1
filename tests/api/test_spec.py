"""Requests generated from the OpenAPI description, valid and not."""

import subprocess
import sys


def test_schemathesis_finds_no_server_error_and_nothing_undescribed(server, tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    arguments = ["--checks", checks, "--phases", "coverage,fuzzing", "--max-examples", "40", "--seed", "1"]
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json", *arguments]
    before = server.metric("tachy_requests_total")
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert server.metric("tachy_requests_total") > before + 80
    assert server.metric("tachy_requests_total", status="500") == 0

"""Starts the servers that the measurements in docs/cpu.md talk to."""

import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub import snapshot_download

ROOT = Path(__file__).resolve().parents[4]
START_SECONDS = 120


def download_model(name: str) -> Path:
    return Path(snapshot_download(name, allow_patterns=["*config.json", "tokenizer.json", "model.safetensors"]))


def build_troupe(folder: Path) -> str:
    binary = str(folder / "troupe")
    subprocess.run(["go", "build", "-o", binary, "./cmd/troupe"], cwd=ROOT, check=True)
    return binary


def healthy(url: str) -> bool:
    try:
        with urllib.request.urlopen(url + "/health", timeout=5):
            return True
    except OSError:
        return False


@contextmanager
def serving(*command: str) -> Iterator[str]:
    """Runs a server on a free port, and yields its URL once it is healthy."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url, deadline = f"http://127.0.0.1:{port}", time.monotonic() + START_SECONDS
    arguments = [*command, "--host", "127.0.0.1", "--port", str(port)]
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(arguments, stdout=log, stderr=log) as server,
    ):
        try:
            while not healthy(url):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise SystemExit(f"{command[0]} did not start:\n{log.read()}")
                time.sleep(0.2)
            yield url
        finally:
            server.terminate()

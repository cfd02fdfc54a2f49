"""Run real servers on loopback, each in a temporary folder, for the length of a `with` block."""

import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import requests

from sandbox import tools

START_SECONDS = 90  # generous, since a test run starts several servers at once
LOG_TAIL_LINES = 20


class ServerError(Exception):
    """A server is not installed, did not start, or refused a request."""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def local_session() -> requests.Session:
    """Returns an HTTP session that ignores the environment's proxies and certificates."""
    session = requests.Session()
    session.trust_env = False
    return session


def answers(url: str) -> bool:
    """Whether a GET of the URL succeeds. Raises OSError if nothing is listening."""
    with local_session() as session:
        return session.get(url, timeout=5).ok


@contextmanager
def scratch_folder(name: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix=f"gpuwaste-{name}-") as folder:
        yield Path(folder)


def write_files(folder: Path, texts: Mapping[str, str]) -> None:
    """Writes each text to its path in a folder, as a checkout would have it."""
    for name, text in texts.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())


@contextmanager
def running(name: str, flags: Sequence[str], folder: Path, ready: Callable[[], bool]) -> Iterator[None]:
    """Runs a program in `folder`, enters the block once `ready` holds, and kills the program on leaving it."""
    program = tools.find(name)
    if program is None:
        raise ServerError(f"{name} is not installed: run `python -m sandbox.tools test`")
    log = folder / f"{name}.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            [program, *flags], cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    try:
        if not _comes_up(process, ready):
            tail = log.read_text(errors="replace").splitlines()[-LOG_TAIL_LINES:]
            raise ServerError("\n".join([f"{name} did not start. Its log ends:", *tail]))
        yield
    finally:
        process.kill()  # its data is thrown away, so a clean shutdown would only be slower
        process.wait()


def _comes_up(process: subprocess.Popen[bytes], ready: Callable[[], bool]) -> bool:
    """Whether the process becomes ready before it exits or START_SECONDS pass."""
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        try:
            if ready():
                return True
        except OSError:
            pass  # not listening yet
        time.sleep(0.05)
    return False


@contextmanager
def prometheus(*extra_flags: str) -> Iterator[str]:
    """Yields the URL of an empty Prometheus that takes remote writes dated up to 30 days back."""
    with scratch_folder("prometheus") as folder, prometheus_in(folder, *extra_flags) as url:
        yield url


@contextmanager
def prometheus_in(folder: Path, *extra_flags: str) -> Iterator[str]:
    """Runs a Prometheus in `folder`, and yields its URL.

    It reads the folder's prometheus.yml again on a POST to /-/reload, so a caller can change its configuration.
    """
    address = f"127.0.0.1:{free_port()}"
    flags = [
        "--config.file=prometheus.yml",
        f"--web.listen-address={address}",
        "--web.enable-remote-write-receiver",
        "--web.enable-lifecycle",
        # Samples more than half a block behind the newest one are refused.
        "--storage.tsdb.min-block-duration=60d",
        "--storage.tsdb.max-block-duration=60d",
        "--storage.tsdb.path=data",
        *extra_flags,
    ]
    (folder / "prometheus.yml").write_text("scrape_configs: []\n")
    with running("prometheus", flags, folder, lambda: answers(f"http://{address}/-/ready")):
        yield f"http://{address}"


@contextmanager
def redis(*extra_flags: str) -> Iterator[str]:
    """Runs an empty Redis, and yields its URL."""
    with scratch_folder("redis") as folder, redis_in(folder, free_port(), *extra_flags) as url:
        yield url


@contextmanager
def redis_in(folder: Path, port: int, *extra_flags: str) -> Iterator[str]:
    """Runs a Redis in `folder`, and yields its URL.

    Leaving the block kills it. Another in the same folder finds whatever this one had written to disk.
    """
    flags = ["--bind", "127.0.0.1", "--port", str(port), "--save", "", *extra_flags]
    with running("redis-server", flags, folder, lambda: _pongs(port)):
        yield f"redis://127.0.0.1:{port}/0"


def _pongs(port: int) -> bool:
    """Whether the Redis on this port answers a PING, if only to ask for a password."""
    with socket.create_connection(("127.0.0.1", port), timeout=5) as connection:
        connection.sendall(b"PING\r\n")
        return connection.recv(16).startswith((b"+PONG", b"-NOAUTH"))

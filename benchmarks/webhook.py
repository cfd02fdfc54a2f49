"""The webhook's peak memory and its answers, amid silent clients and bursts of the largest requests that it takes.

Run as `python -m benchmarks.webhook`, after `make test` has fetched the servers. It needs Linux and openssl.
"""

import re
import socket
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import requests

from gpuwaste.http.limits import MOST_BODY_BYTES, SEND_SECONDS
from sandbox import demo, servers
from sandbox.apiserver import kube_apiserver

CHARTS_LIMIT_MIB = 1024
SILENT_CLIENTS = 300
AT_ONCE = 12
BURSTS = 5
START_SECONDS = 60
USUAL = b'{"request": {"uid": "1"}}'
# Empty lists take about the most memory that JSON of a given size can.
LARGEST = b'{"request": {"uid": "1", "object": [' + b"[]," * (MOST_BODY_BYTES // 3 - 20) + b"[]]}}"


def review(port: int, certificate: Path, body: bytes) -> str:
    """Returns the status of the answer to one review, or "dropped" if the connection was closed."""
    url = f"https://127.0.0.1:{port}/validate"
    try:
        with servers.local_session() as session:
            return str(session.post(url, body, verify=str(certificate), timeout=60).status_code)
    except requests.ConnectionError:
        return "dropped"


def is_dropped(client: socket.socket) -> bool:
    try:
        return client.recv(1) == b""
    except ConnectionResetError:
        return True
    except TimeoutError:
        return False


def start_webhook(stack: ExitStack, port: int) -> tuple[int, Path]:
    """Starts the installed command against an empty cluster, and returns its process id and its certificate."""
    folder = stack.enter_context(servers.scratch_folder("webhook"))
    api = stack.enter_context(kube_apiserver())
    certificate = folder / "tls.crt"
    openssl = "openssl req -x509 -newkey rsa:2048 -nodes -keyout tls.key -out tls.crt -subj /CN=webhook -addext"
    subprocess.run([*openssl.split(), "subjectAltName=IP:127.0.0.1"], cwd=folder, check=True, capture_output=True)

    command = [str(demo.GPUWASTE), "webhook", f"--kubeconfig={api.kubeconfig}", f"--listen=127.0.0.1:{port}"]
    command += ["--tls-cert-file=tls.crt", "--tls-key-file=tls.key"]
    webhook = stack.enter_context(subprocess.Popen(command, cwd=folder, env=demo.environment()))
    stack.callback(webhook.terminate)
    deadline = time.monotonic() + START_SECONDS
    while review(port, certificate, USUAL) != "200":
        if time.monotonic() > deadline:
            sys.exit("The webhook did not start.")
        time.sleep(0.2)
    return webhook.pid, certificate


def main() -> None:
    port = servers.free_port()
    with ExitStack() as stack:
        pid, certificate = start_webhook(stack, port)
        silent = []
        for _ in range(SILENT_CLIENTS):
            silent.append(stack.enter_context(socket.create_connection(("127.0.0.1", port), 2 * SEND_SECONDS)))

        large: Counter[str] = Counter()
        usual: Counter[str] = Counter()
        with ThreadPoolExecutor(AT_ONCE) as pool:
            for _ in range(BURSTS):
                burst = [pool.submit(review, port, certificate, LARGEST) for _ in range(AT_ONCE)]
                usual[review(port, certificate, USUAL)] += 1
                large.update(answer.result() for answer in burst)
        dropped = sum(map(is_dropped, silent))
        (peak_kib,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())

    peak_mib = int(peak_kib) / 1024
    print(f"Largest reviews: {dict(large)}. Usual ones meanwhile: {dict(usual)}.")
    print(f"{dropped} of {SILENT_CLIENTS} silent clients dropped. Peak memory: {peak_mib:.0f} MiB.")
    sys.exit(peak_mib > CHARTS_LIMIT_MIB or dropped < SILENT_CLIENTS or usual["200"] < BURSTS or not large["200"])


if __name__ == "__main__":
    main()

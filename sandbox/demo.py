"""Run the installed gpuwaste on a simulated cluster, with a local Slack and GitHub behind one web page.

Run as `python -m sandbox.demo [--port N]`. It needs no account, token or GPU.
"""

import argparse
import json
import os
import shlex
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from sandbox import hub, research, research_past, rules, servers
from sandbox.github import LocalGitHub
from sandbox.page import serving_page
from sandbox.slack import LocalSlack

GPUWASTE = Path(sys.executable).with_name("gpuwaste")
REPO = "acme/gitops"
SETTINGS = {
    "GPUWASTE_NOTEBOOK_URLS": '{"*": "https://hub.example.com"}',
    "GPUWASTE_CULLER_URL": "http://gpuwaste.gpuwaste.svc:8080",  # as the chart sets it; only the diff shows it
    "GPUWASTE_SECURITY_CHANNEL": research.SECURITY_CHANNEL,
    "GPUWASTE_POOL_MAX_NODES": json.dumps(research.MOST_NODES),
}
VIEWS = ("scan", "showback", "fit", "alerts", "queue")
SCRAPE_SECONDS = 30
# Far sooner than a real hub, so that the warning follows the merge at once.
HUB_ASKS_SECONDS = 2
# A day for the rules' daily totals, in the longest steps that leave no gap in a query.
RECORDED_HOURS = 24
RECORDED_STEP_SECONDS = 240
FIRST_CARDS_SECONDS = 180
STOP_SECONDS = 5
LOG_TAIL_LINES = 20
# The demo must not pick up the user's real settings or accounts.
PRIVATE_PREFIXES = ("GPUWASTE_", "ANTHROPIC_", "SLACK_", "GITHUB_", "REDIS_")
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class DemoError(Exception):
    """The demo cannot go on, for the reason given."""


@dataclass(frozen=True)
class Addresses:
    """Where a running demo has its page, its servers and its files."""

    page: str
    prometheus: str
    redis: str
    folder: Path
    """It has a checkout of the manifests in `gitops`."""

    def write_shell_setup(self) -> str:
        """Writes a script that sets a shell up for the manual's commands, and returns the line that runs it."""
        places = {"GPUWASTE_PROMETHEUS": self.prometheus, "GPUWASTE_KUBECONFIG": "none", "REDIS_URL": self.redis}
        lines = [f"export {name}={shlex.quote(value)}" for name, value in (places | SETTINGS).items()]
        lines.append(f'export PATH={shlex.quote(str(GPUWASTE.parent))}:"$PATH"')
        lines.append(f"cd {shlex.quote(str(self.folder))}")
        script = self.folder / "setup.sh"
        script.write_text("\n".join(lines))
        return f". {shlex.quote(str(script))}"


@dataclass(frozen=True)
class _Bot:
    process: subprocess.Popen[bytes]
    log: Path

    def failure(self, what: str) -> DemoError:
        """Returns an error that says `what` the bot did, and quotes the end of its log."""
        tail = self.log.read_text(errors="replace").splitlines()[-LOG_TAIL_LINES:]
        return DemoError("\n".join([f"The bot {what}. Its log ends:", *tail]))


@contextmanager
def running(port: int = 0) -> Iterator[Addresses]:
    """Runs the demo, and yields its addresses once the first cards are up. Leaving the block stops everything."""
    with ExitStack() as stack:
        addresses, _ = _start(stack, port)
        yield addresses


def _start(stack: ExitStack, port: int) -> tuple[Addresses, _Bot]:
    """Starts the servers and the bot, prints each view, and waits for the first cards. Closing `stack` stops them."""
    if not GPUWASTE.exists():
        raise DemoError(f"gpuwaste is not installed beside {sys.executable}: run `make demo`.")
    slack = stack.enter_context(LocalSlack(research.CHANNELS, research.PEOPLE))
    github = stack.enter_context(LocalGitHub(REPO, research.FILES))
    address = _open_page(stack, slack, github, port)
    folder = stack.enter_context(servers.scratch_folder("demo"))
    servers.write_files(folder / "gitops", research.FILES)
    redis = stack.enter_context(servers.redis())
    listen = f"127.0.0.1:{servers.free_port()}"
    prometheus = stack.enter_context(_filled_prometheus(listen))
    source = ["--prometheus", prometheus, "--kubeconfig", "none"]
    for view in VIEWS:
        _print(view, source, folder)
    secrets = endpoints(slack, github, redis)
    past = json.dumps(research_past.backup()).encode()
    command = [str(GPUWASTE), "state", "import", "-"]
    subprocess.run(command, input=past, env=environment() | secrets, capture_output=True, check=True)
    issuer = hub.TokenIssuer(folder)
    variables = secrets | SETTINGS | {"GPUWASTE_CULLER_KEYS_FILE": str(issuer.keys_file)}
    variables["GPUWASTE_MANUAL_URL"] = f"{address}/docs"
    bot = stack.enter_context(_serving_bot([*source, "--listen", listen], folder, variables))
    _await_cards(slack, bot)

    def as_the_hub() -> None:
        hub.ask_if_installed(github, research.HUB_VALUES_PATH, listen, issuer.token(research.HUB_NAMESPACE))

    stack.enter_context(repeating(as_the_hub, HUB_ASKS_SECONDS))
    return Addresses(address, prometheus, redis, folder), bot


def _open_page(stack: ExitStack, slack: LocalSlack, github: LocalGitHub, port: int) -> str:
    try:
        return stack.enter_context(serving_page(slack, github, port))
    except (OSError, OverflowError) as error:
        raise DemoError(f"Cannot listen on port {port} ({error}): choose another with --port.") from None


@contextmanager
def _filled_prometheus(bot_address: str) -> Iterator[str]:
    """Yields the URL of a Prometheus that has the research cluster's history, our rules, and fresh samples."""
    _say("Filling Prometheus with a simulated week of a GPU cluster...")
    with servers.scratch_folder("prometheus") as folder, servers.prometheus_in(folder) as url:
        cluster = research.cluster()
        groups = rules.shipped()
        rules.backfill(url, groups, cluster.load(url), RECORDED_HOURS, RECORDED_STEP_SECONDS)
        rules.load(url, folder, groups, bot_address)
        # A finding needs recent samples, and Approve checks the evidence again.
        with repeating(lambda: cluster.scrape(url), SCRAPE_SECONDS):
            yield url


@contextmanager
def repeating(scrape: Callable[[], object], seconds: float) -> Iterator[None]:
    """Calls `scrape` every so many seconds in a background thread, for the length of the block."""
    stop = threading.Event()

    def repeat() -> None:
        while not stop.wait(seconds):
            try:
                scrape()
            except (OSError, servers.ServerError) as error:
                if not stop.wait(STOP_SECONDS):  # Ctrl-C reaches Prometheus before it reaches this thread
                    _say(f"A simulated scrape or request failed: {error}")

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def _print(view: str, source: list[str], folder: Path) -> None:
    """Runs one gpuwaste command, with its output on the user's terminal."""
    _say(f"\n$ gpuwaste {view}")
    if subprocess.run([GPUWASTE, view, *source], cwd=folder, env=environment() | SETTINGS).returncode:
        raise DemoError(f"gpuwaste {view} failed, so the bot was not started.")


def environment() -> dict[str, str]:
    """Returns the user's environment, without what could send the bot anywhere but the local servers."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.upper().startswith(PRIVATE_PREFIXES) and not name.upper().endswith("_PROXY")
    }


def endpoints(slack: LocalSlack, github: LocalGitHub, redis: str) -> dict[str, str]:
    """Returns the environment variables that point the bot at the local Slack, GitHub and Redis."""
    return {
        "SLACK_BOT_TOKEN": slack.bot_token,
        "SLACK_APP_TOKEN": slack.app_token,
        "SLACK_API_URL": slack.api_url,
        "GITHUB_TOKEN": github.token,
        "GITHUB_API_URL": github.api_url,
        "REDIS_URL": redis,
    }


@contextmanager
def _serving_bot(flags: list[str], folder: Path, variables: dict[str, str]) -> Iterator[_Bot]:
    _say("\n$ gpuwaste serve")
    command = [str(GPUWASTE), "serve", *flags, "--repo", REPO, "--channel", research.CHANNELS[0]]
    log = folder / "bot.log"
    with log.open("wb") as output:
        process = subprocess.Popen(command, cwd=folder, env=environment() | variables, stdout=output, stderr=output)
    try:
        yield _Bot(process, log)
    finally:
        process.kill()  # its Redis is thrown away next, so a clean shutdown would only be slower
        process.wait()


def _await_cards(slack: LocalSlack, bot: _Bot) -> None:
    """Waits until the bot can hear clicks, has posted some cards, and has then paused."""
    deadline = time.monotonic() + FIRST_CARDS_SECONDS
    seen = 0
    while time.monotonic() < deadline:
        if bot.process.poll() is not None:
            raise bot.failure("stopped")
        posted = sum(len(slack.messages(channel)) for channel in research.CHANNELS)
        if slack.connected and posted == seen > 0:
            return
        seen = posted
        time.sleep(0.5)
    raise bot.failure(f"was not connected with its cards posted after {FIRST_CARDS_SECONDS} seconds")


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _interrupt(*_: object) -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)  # a second Ctrl-C must not cut the clean-up short
    raise KeyboardInterrupt


def _show(port: int) -> None:
    """Runs the demo and says where to find it, until the user interrupts or the bot stops."""
    with ExitStack() as stack:
        addresses, bot = _start(stack, port)
        _say(f"\nPrometheus has the rules, and the bot's metrics, at {addresses.prometheus}")
        _say(f"Approve and merge the hub's culler in #{research.CHANNELS[0]}, and your own notebook gets its warning.")
        _say("To try the other commands, in another terminal:")
        _say(f"  {addresses.write_shell_setup()}")
        _say("  gpuwaste --help")
        print(f"\nThe cards are waiting at {addresses.page}\nPress Ctrl-C to stop.", flush=True)
        bot.process.wait()
        raise bot.failure("stopped")


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m sandbox.demo", description="Try gpuwaste on simulated data.")
    parser.add_argument("--port", type=int, default=0, help="the page's port (default: any free one)")
    port = parser.parse_args(arguments).port
    for number in STOP_SIGNALS:
        signal.signal(number, _interrupt)
    try:
        _show(port)
    except KeyboardInterrupt:
        _say("\nStopped.")
    except (DemoError, servers.ServerError) as error:
        _say(str(error))
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())

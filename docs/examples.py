"""Fills the manual's examples with what gpuwaste really prints. Run as `python -m docs.examples`.

A page asks for an example with `<!--example:NAME-->`, and everything from there to `<!--end-->` is replaced. The
simulated week always ends at the same moment, so the examples change only when gpuwaste or the demo's cluster does.
"""

import csv
import io
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from unittest import mock

from benchmarks.queue_simulation import simulated
from docs import other_actions, webhook_example
from gpuwaste.output.bot.dry_run import Transcript
from gpuwaste.settings import Secrets, Settings
from gpuwaste.wiring import App
from sandbox import demo, research, servers
from sandbox.cluster import Cluster
from sandbox.github import LocalGitHub
from sandbox.slack import LocalSlack

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SLOT = re.compile(r"<!--example:(\S+)-->\n.*?<!--end-->", re.DOTALL)
NOW = datetime(2026, 11, 12, 14, 40, tzinfo=UTC)
# A terminal that is as wide as a page on GitHub. Its colours are taken out afterwards.
TERMINAL = {"COLUMNS": "104", "TTY_COMPATIBLE": "1", "TERM": "xterm"}
COLOUR = re.compile(r"\x1b\[[0-9;]*m")
CUT = "…"
ALL = 1000
BACKTEST_JOBS = 1500
# Of a pull request: its title, its diff, what it changes, where, and what that is worth.
OPENING_PARAGRAPHS = 5

# By example: the command, and how many lines are shown of each paragraph that it prints.
COMMANDS: dict[str, tuple[str, Sequence[int]]] = {
    "scan": ("scan", [ALL, 4, 0, 4]),
    "explain": ("explain vision/caption-demo", [ALL, ALL, ALL, ALL, ALL]),
    "doctor": ("doctor", [ALL]),
    "sources": ("doctor --checkout gitops", [0, 0, 0, 0, 0, 0, 10]),
    "plan": ("plan --checkout gitops", [0, 0, ALL]),
    "showback": ("showback", [ALL, ALL, ALL]),
    "fit": ("fit", [ALL, ALL, 0, 0, ALL]),
    "alerts": ("alerts", [1, ALL]),
    "queue": ("queue", [ALL, ALL, ALL]),
    "backtest": ("backtest jobs.csv", [ALL, ALL]),
    "decisions": ("decisions", [ALL, ALL]),
}
# The diffs that add whole files or scripts are shown only this far.
MOST_DIFF_LINES = {"cull_idle_notebook": 24, "autoscale_service": 28, "move_behind_kueue_queue": 28}


@dataclass(frozen=True)
class Shell:
    """A folder with a checkout in `gitops`, and the environment that points gpuwaste at a simulated cluster."""

    folder: Path
    variables: dict[str, str]

    def run(self, command: str, output_file: str | None = None) -> str:
        """Returns what a gpuwaste command prints, with the usual address in place of the local one.

        With `output_file`, its standard output goes to that file, and what it says beside that is returned.
        """
        environment = {"PATH": os.environ["PATH"], "PYTHONPATH": str(ROOT)} | self.variables
        if not command.startswith("plan"):  # its patch is exact only in a pipe
            environment |= TERMINAL
        arguments = [sys.executable, "-c", "from gpuwaste.cli import main; main()", *command.split()]
        done = subprocess.run(arguments, cwd=self.folder, env=environment, capture_output=True, encoding="utf-8")
        if done.returncode:
            raise RuntimeError(f"gpuwaste {command} failed:\n{done.stdout}{done.stderr}")
        if output_file:
            (self.folder / output_file).write_text(done.stdout)
            return done.stderr.strip()
        text = COLOUR.sub("", done.stdout).replace(self.variables["GPUWASTE_PROMETHEUS"], "http://localhost:9090")
        # A line of one space is a diff's empty line, and must not end its paragraph.
        return "\n".join(line if line == " " else line.rstrip() for line in text.splitlines())


@contextmanager
def _shell(cluster: Cluster, files: Mapping[str, str], variables: dict[str, str]) -> Iterator[Shell]:
    with servers.prometheus() as url, servers.scratch_folder("examples") as folder:
        cluster.load(url, end=int(NOW.timestamp()))
        servers.write_files(folder / "gitops", files)
        source = {"GPUWASTE_PROMETHEUS": url, "GPUWASTE_KUBECONFIG": "none", "GPUWASTE_AT": NOW.isoformat()}
        yield Shell(folder, source | variables)


def _excerpt(output: str, most_lines: Sequence[int]) -> str:
    """Returns the first lines of each paragraph, with a mark wherever some are left out."""
    shown: list[str] = []
    for index, paragraph in enumerate(output.strip().split("\n\n")):
        lines = paragraph.splitlines()
        most = most_lines[index] if index < len(most_lines) else 0
        if most:
            shown.append("\n".join([*lines[:most], CUT] if len(lines) > most else lines))
        elif not shown or not shown[-1].endswith(CUT):
            shown.append(CUT)
    return "\n\n".join(shown)


def _diffs(shell: Shell) -> dict[str, str]:
    """Returns the first two files' diffs of each action's first proposal in `gpuwaste plan`, by the action's name."""
    diffs: dict[str, str] = {}
    plan = shell.run("plan --checkout gitops")
    for action, step in re.findall(r"^## [^\n]*\((\w+)\)\n(.*?)(?=^## |\Z)", plan, re.DOTALL | re.MULTILINE):
        files = []
        for diff in re.split(r"^--- .*\n", step, flags=re.MULTILINE)[1:3]:
            lines = _changed_lines(diff.splitlines())
            files.append(_excerpt("\n".join(lines), [MOST_DIFF_LINES.get(action, ALL)]))
        if files:
            diffs.setdefault(action, "```diff\n" + "\n".join(files) + "\n```")
    return diffs


def _changed_lines(diff: Sequence[str]) -> list[str]:
    """Returns a file's name and its changed lines, without the context and a new file's opening comment."""
    return [line for line in diff if line.startswith(("+", "-")) and not line.startswith("+#")]


def _write_jobs(path: Path) -> None:
    with path.open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["job_id", "submit_time", "start_time", "end_time", "gpus"])
        for index, job in enumerate(simulated(BACKTEST_JOBS)):
            rows.writerow([index, job.submitted, job.started, job.ended, job.gpus])


def _approve(prometheus: str, redis: str) -> str:
    """Has the real bot post its cards, presses Approve on the forgotten service, and returns the pull request."""
    with LocalSlack(research.CHANNELS, research.PEOPLE) as slack, LocalGitHub(demo.REPO, research.FILES) as github:
        github.html_url = f"https://github.com/{demo.REPO}"
        secrets = {name.lower(): value for name, value in demo.endpoints(slack, github, redis).items()}
        app = App(_bot_settings(prometheus), Secrets.model_validate(secrets), lambda: NOW)
        app.ledger.check_in()
        app.worker.jobs.proposer.propose()
        _work(app)
        app.socket.client.connect()
        try:
            card = next(card for card in slack.messages("team-vision") if "Scale caption-demo" in str(card))
            slack.click(card, "Approve")
            _work(app)
        finally:
            app.socket.client.close()
        (pull,) = github.pulls
        diff = "\n".join(_changed_lines(github.diff(pull["number"]).splitlines())[2:])
    body = re.sub(r"<!--.*?-->", "", pull["body"]).strip()
    return f"### {pull['title']}\n\n```diff\n{diff}\n```\n\n{body}"


def _dry_run(prometheus: str, checkout: Path) -> str:
    """Returns what `serve --dry-run` prints of its first scan."""
    with redirect_stdout(io.StringIO()) as printed:
        settings = _bot_settings(prometheus).model_copy(update={"repo": None, "checkout": checkout})
        Transcript(settings).add(App(settings, Secrets(), lambda: NOW).previewer.preview(NOW, {}))
    return printed.getvalue()


def _bot_settings(prometheus: str) -> Settings:
    settings = {"prometheus": prometheus, "kubeconfig": "none", "repo": demo.REPO, "channel": research.CHANNELS[0]}
    return Settings.model_validate(settings)


def _quoted(markdown: str) -> str:
    return "\n".join(f"> {line}".rstrip() for line in markdown.splitlines())


def _work(app: App) -> None:
    """Does the bot's queued jobs, until none is left."""
    connection = app.ledger.connection
    while waiting := [stream for stream in app.worker.streams if connection.client.xlen(connection.key(stream.lane))]:
        app.worker.work_once(waiting[0])


def examples() -> dict[str, str]:
    """Returns each example's Markdown, by name."""
    with _shell(research.cluster(), research.FILES, demo.SETTINGS) as shell, servers.redis() as redis:
        made = _diffs(shell)
        with mock.patch.dict(os.environ, demo.environment(), clear=True):  # without the user's settings and tokens
            pull_request = _approve(shell.variables["GPUWASTE_PROMETHEUS"], redis)
            dry_run = _dry_run(shell.variables["GPUWASTE_PROMETHEUS"], shell.folder / "gitops")
        command = "gpuwaste serve --dry-run --checkout gitops --channel gpu-platform"
        made["dry-run"] = f"```console\n$ {command}\n{_excerpt(dry_run, [ALL, 6])}\n```"
        made["pull-request"] = _quoted(pull_request)
        made["pull-request-opening"] = _quoted(_excerpt(pull_request, [ALL] * OPENING_PARAGRAPHS))
        _write_jobs(shell.folder / "jobs.csv")
        with_redis = Shell(shell.folder, shell.variables | {"REDIS_URL": redis})
        for name, (command, most_lines) in COMMANDS.items():
            output = (with_redis if name == "decisions" else shell).run(command)
            made[name] = f"```console\n$ gpuwaste {command}\n{_excerpt(output, most_lines)}\n```"
        exported = with_redis.run("state export", "backup.json")
        made["state"] = f"```console\n$ gpuwaste state export > backup.json\n{exported}\n```"
    made["webhook"] = f"```console\n$ kubectl apply -f job-of-8-gpus.yaml\n{webhook_example.warnings(NOW)}\n```"
    with _shell(other_actions.cluster(), other_actions.FILES, other_actions.SETTINGS) as shell:
        return _diffs(shell) | made


def filled(page: Path, made: Mapping[str, str]) -> str:
    """Returns a page's text with each of its examples replaced."""
    return SLOT.sub(lambda slot: f"<!--example:{slot[1]}-->\n{made[slot[1]]}\n<!--end-->", page.read_text())


def main() -> None:
    made = examples()
    for page in PAGES:
        page.write_text(filled(page, made))


if __name__ == "__main__":
    main()

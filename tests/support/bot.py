"""The real bot, wired as `serve` wires it, but with a clock and a worker that the test moves."""

from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from core.model.errors import UnavailableError
from gpuwaste.settings import Secrets
from gpuwaste.wiring import App
from sandbox.demo import endpoints
from sandbox.github import LocalGitHub
from sandbox.research_files import HUB_RELEASE, HUB_VALUES, deployment_manifest
from sandbox.slack import LocalSlack
from sandbox.slack.local import buttons
from tests.support.sockets import hang_up

PLATFORM = "gpu-platform"
ME = "me@example.com"
FILES = {
    "apps/ranker.yaml": deployment_manifest("vision", "ranker", "Ranks.", 2, "serving", {}),
    "apps/wakes.yaml": deployment_manifest("speech", "wakes", "Wakes.", 1, "serving", {}),
    "hubs/hub/helmfile.yaml": HUB_RELEASE.replace("namespace: jupyterhub", "namespace: hub"),
    "hubs/hub/values.yaml": HUB_VALUES,
}


class Bot:
    def __init__(self, store, slack, github, stack):
        self.slack, self.github, self._store, self._stack = slack, github, store, stack
        self.now = datetime.fromtimestamp(store.end, UTC)
        github.repository.clock = lambda: self.now

    def connect(self, redis_url, **settings):
        self.secrets = Secrets(**{k.lower(): v for k, v in endpoints(self.slack, self.github, redis_url).items()})
        self.restart(**settings)
        for stream in self.worker.streams:
            stream.take()  # the first makes its group
        self.socket = self.app.socket
        self.socket.connect()
        self._stack.callback(hang_up, self.socket.client)

    def restart(self, **settings):
        defaults = {"repo": self.github.repo, "channel": PLATFORM, "keep_annotation_exported": True}
        self.settings = self._store.settings(**defaults | settings)
        self.app = App(self.settings, self.secrets, lambda: self.now)
        self.worker = self.app.worker
        self.worker.ledger.check_in()
        # An abandoned job is taken over at once, so that a retry needs no waiting.
        self.worker.streams = [replace(s, lease_seconds=0.02, wait_seconds=0.01) for s in self.worker.streams]

    def go_to(self, hours_ago):
        self.now = datetime.fromtimestamp(self._store.end, UTC) - timedelta(hours=hours_ago)

    def scan(self, hours_ago=None):
        if hours_ago is not None:
            self.go_to(hours_ago)
        self.worker.jobs.proposer.propose()
        self.work()

    def tick(self, hours_ago, may_scan=False):
        """What the worker does by itself every minute."""
        self.go_to(hours_ago)
        connection = self.worker.ledger.connection
        connection.client.delete(connection.key("due:post"))
        if not may_scan:
            connection.client.set(connection.key("due:scan"), 1)
        self.worker.schedule()
        self.work()

    def check(self, hours_ago):
        self.go_to(hours_ago)
        self.worker.incidents.check()
        self.work()

    def ask(self, text, channel=PLATFORM, user=None):
        self.slack.command(text, channel, user)
        self.work()
        return text_of(self.slack.ephemerals[-1])

    def saying(self, channel, words):
        return [message for message in self.slack.messages(channel) if words in text_of(message)]

    def follow(self):
        self.worker.pull_requests.poll()
        self.work()

    def work(self):
        """Until nothing is left, going on after a failure as a worker's thread does. Returns the failures."""
        failures, empty = [], 0
        while empty < 16 and (streams := self._with_jobs()):  # one that has failed often stays away for 12 waits
            try:
                empty = 0 if sum(map(self.worker.work_once, streams)) else empty + 1
            except UnavailableError as error:
                failures, empty = [*failures, error], 0
        return failures

    def _with_jobs(self):
        connection = self.worker.ledger.connection
        return [stream for stream in self.worker.streams if connection.client.xlen(connection.key(stream.lane))]

    def card(self, channel):
        return self.slack.messages(channel)[-1]

    def press(self, channel, label, nth=0):
        self.slack.click(self.card(channel), label, nth=nth)
        return self.work()


@contextmanager
def running_bot(store, redis_url, files, channels, people=(), **settings):
    with ExitStack() as stack:
        slack = stack.enter_context(LocalSlack([PLATFORM, *channels], [ME, *people]))
        bot = Bot(store, slack, stack.enter_context(LocalGitHub(files=files, prefix="/api/v3")), stack)
        if redis_url:
            bot.connect(redis_url, **settings)
        yield bot
        assert slack.rejections == []


def text_of(message):
    """Every piece of text in a message, run together as a reader sees it."""

    def pieces(value):
        if isinstance(value, dict):
            own = [value["text"]] if isinstance(value.get("text"), str) else []
            return own + pieces(list(value.values()))
        return [piece for item in value for piece in pieces(item)] if isinstance(value, list) else []

    return "".join(pieces(message["blocks"]))


def labels_of(message):
    return [button["text"]["text"] for button in buttons(message)]

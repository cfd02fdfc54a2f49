"""Real `gpuwaste serve` processes, between a local Slack, a local GitHub and a Redis that can be killed."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import redis

from sandbox import demo, servers
from sandbox.github import LocalGitHub
from sandbox.slack import LocalSlack

PLATFORM = "gpu-platform"
SCRAPE_SECONDS = 60
DURABLE = ("--appendonly", "yes", "--appendfsync", "always", "--repl-diskless-sync-delay", "0")


class Stage:
    """The bot's replicas and their Redis, each of which a benchmark can start and kill."""

    def __init__(self, slack: LocalSlack, github: LocalGitHub, folder: Path, flags: Sequence[str]) -> None:
        self.slack = slack
        self.github = github
        self._folder = folder
        self._flags = flags
        self.replicas: list[subprocess.Popen[bytes]] = []
        self.settings: dict[str, str] = {}
        self._redis = ExitStack()
        self._demoted = ExitStack()
        self._redis_folder = folder
        self._port = servers.free_port()
        self.start_redis()

    def start_redis(self) -> None:
        url = self._redis.enter_context(servers.redis_in(self._redis_folder, self._port, *DURABLE))
        self.secrets = demo.endpoints(self.slack, self.github, url)

    def kill_redis(self) -> None:
        self._redis.close()
        self._demoted.close()

    def fail_redis_over(self) -> None:
        """Promotes a new replica of Redis, and gives it the primary's address, as a managed Redis does for upkeep.

        The old primary keeps its connections, and refuses their writes.
        """
        self._demoted.close()
        folder = Path(tempfile.mkdtemp(dir=self._folder))
        port = servers.free_port()
        promoted = ExitStack()
        promoted.enter_context(servers.redis_in(folder, port, *DURABLE))
        self._demoted = self._redis
        self._redis = promoted
        self._redis_folder = folder
        with redis.Redis("127.0.0.1", self._port) as old, redis.Redis("127.0.0.1", port) as new:
            new.replicaof("127.0.0.1", self._port)
            self.wait_for(lambda: _status(old, "replication").get("slave0", {}).get("state") == "online")
            # A replica that is killed before its first log is on disk would come back empty.
            self.wait_for(lambda: _has_its_log_on_disk(new))
            old.execute_command("FAILOVER")
            self.wait_for(lambda: _status(old, "replication")["master_failover_state"] == "no-failover")
            old.config_set("port", servers.free_port())
            new.config_set("port", self._port)

    def start_replica(self) -> None:
        command = [str(demo.GPUWASTE), "serve", *self._flags, f"--repo={self.github.repo}", f"--channel={PLATFORM}"]
        with (self._folder / "bot.log").open("ab") as log:
            environment = demo.environment() | self.secrets | self.settings
            self.replicas.append(subprocess.Popen(command, env=environment, stdout=log, stderr=log))

    def kill_replica(self, which: int = 0) -> None:
        self.replicas[which].kill()
        self.replicas.pop(which).wait()

    @property
    def log(self) -> str:
        """Returns all that the replicas have logged so far."""
        return (self._folder / "bot.log").read_text()

    def wait_for(self, holds: Callable[[], object], seconds: float = 300) -> None:
        """Waits until `holds` returns something true, and exits with the end of the log if it takes too long."""
        deadline = time.monotonic() + seconds
        while not holds():
            if time.monotonic() > deadline:
                sys.exit(f"The bot did not get there. Its log ends:\n{self.log[-3000:]}")
            time.sleep(0.1)


def _status(client: Any, section: str) -> dict[str, Any]:
    return dict(client.info(section))


def _has_its_log_on_disk(replica: redis.Redis) -> bool:
    persistence = _status(replica, "persistence")
    is_writing = persistence["aof_rewrite_in_progress"] or persistence["aof_rewrite_scheduled"]
    return _status(replica, "replication")["master_link_status"] == "up" and not is_writing


@contextmanager
def staged(flags: Sequence[str], channels: Sequence[str], files: Mapping[str, str]) -> Iterator[Stage]:
    """Yields a stage with Slack, GitHub and Redis running, and no replica yet. `flags` are for `gpuwaste serve`."""
    with (
        LocalSlack([PLATFORM, *channels]) as slack,
        LocalGitHub(files=files) as github,
        servers.scratch_folder("stage") as folder,
    ):
        stage = Stage(slack, github, folder, flags)
        try:
            yield stage
        finally:
            while stage.replicas:
                stage.kill_replica()
            stage.kill_redis()

"""Finding, fetching and running the servers."""

import subprocess
from pathlib import Path

import pytest
from redis import ConnectionError as RedisConnectionError
from redis import Redis

from sandbox import servers, tools

# Stands in for micromamba: "installs" a program that prints its own path.
WORKING_CONDA = """
while [ "$1" != --prefix ]; do shift; done
/bin/mkdir -p "$2/bin"
printf '#!/bin/sh\necho "$0"\n' > "$2/bin/${2##*/}"
/bin/chmod +x "$2/bin/${2##*/}"
"""
FAILING_CONDA = 'echo called >> "$0.calls"; echo "no such package" >&2; exit 1'


@pytest.fixture
def path(tmp_path, monkeypatch) -> Path:
    """The only folder on PATH, on a machine where nothing has been fetched yet."""
    folder = tmp_path / "path"
    folder.mkdir()
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setattr(tools, "TOOLS", tmp_path / "my checkout" / ".tools")
    return folder


def install(folder: Path, name: str, script: str = "") -> None:
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)


@pytest.mark.usefixtures("path")
def test_with_no_package_manager_one_line_says_what_to_install(capsys):
    assert tools.main(["demo"]) == 1
    assert capsys.readouterr().err == "prometheus is missing: install it, or micromamba to have it fetched.\n"


def test_only_what_is_not_on_path_is_fetched_and_only_once(path, capsys):
    install(path, "prometheus")
    install(path, "micromamba", WORKING_CONDA)

    assert [tools.main(["demo"]), tools.main(["demo"])] == [0, 0]

    assert capsys.readouterr().err == "Fetching redis-server from conda-forge into .tools/\n"
    assert tools.find("prometheus") == path / "prometheus"
    assert subprocess.check_output([tools.find("redis-server")], text=True).startswith(str(tools.TOOLS))


def test_optional_programs_that_cannot_be_had_are_named_and_not_tried_again(path, capsys):
    install(path, "prometheus")
    install(path, "redis-server")
    install(path, "micromamba", FAILING_CONDA)
    assert tools.main(["test"]) == 0
    capsys.readouterr()

    assert tools.main(["test"]) == 0

    api_server, browser, *_ = capsys.readouterr().err.splitlines()
    assert "kube-apiserver could not be fetched (conda-forge: no such package)" in api_server
    assert browser == "chromium is missing: install it. Its tests will be skipped."
    assert (path / "micromamba.calls").read_text() == "called\n" * (len(tools.OPTIONAL) - 1)  # each but Chromium


def test_a_server_that_does_not_start_is_reported_with_its_log():
    with (
        pytest.raises(servers.ServerError, match=r"(?s)prometheus did not start.*--no-such-flag"),
        servers.prometheus("--no-such-flag"),
    ):
        pass


def test_a_server_stops_when_its_block_ends():
    with servers.redis() as url:
        assert Redis.from_url(url).ping()

    with pytest.raises(RedisConnectionError):
        Redis.from_url(url).ping()

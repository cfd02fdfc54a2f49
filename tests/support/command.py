"""Runs the command in a process of its own."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from gpuwaste.cli import main
from sandbox import demo

PATIENCE_SECONDS = 120
READ_BY_IMPORTS = {"KUBECONFIG", "PYTHONPATH"}

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload([__name__, "tests.support.preloaded"])


def installed(*arguments, **environment):
    """As a shell starts it."""
    command = [demo.GPUWASTE, *map(str, arguments)]
    return subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=PATIENCE_SECONDS
    )


def gpuwaste(*arguments, **environment):
    """The same, forked from a process that has done the imports, which are most of a short run."""
    if environment.keys() & READ_BY_IMPORTS:
        return installed(*arguments, **environment)
    command = ["gpuwaste", *map(str, arguments)]
    with tempfile.TemporaryDirectory() as folder:
        outputs = Path(folder, "out"), Path(folder, "err")
        process = _forks.Process(target=_run, args=(command, os.environ | environment, outputs), daemon=True)
        process.start()
        process.join(PATIENCE_SECONDS)
        assert process.exitcode is not None, f"{command} is still running"
        return subprocess.CompletedProcess(command, process.exitcode, *(path.read_text() for path in outputs))


def _run(command, environment, outputs):
    for stream, path in zip((sys.stdout, sys.stderr), outputs, strict=True):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), stream.fileno())
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = command
    main()


def one_line_error(done):
    """What a refused command said, having checked that it said it the way it should."""
    assert done.returncode != 0
    assert done.stdout == ""
    assert len(done.stderr.splitlines()) == 1, done.stderr
    return done.stderr

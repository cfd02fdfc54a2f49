"""Find the programs that the demo and the tests run, and fetch missing ones into the checkout.

Run as `python -m sandbox.tools demo` or `python -m sandbox.tools test`.
"""

import argparse
import shutil
import sys
from pathlib import Path

from sandbox.installers import InstallError, Program, installers_for

TOOLS = Path(__file__).resolve().parent.parent / ".tools"

PROMETHEUS = Program("prometheus", "prometheus", ("prometheus",), "usr/bin/prometheus")
# Debian's redis-server is a link to a file in redis-tools.
REDIS = Program("redis-server", "redis-server", ("redis-server", "redis-tools"), "usr/bin/redis-server")
KUBE_APISERVER = Program("kube-apiserver", "kubernetes-server")
KUBE_SCHEDULER = Program("kube-scheduler", "kubernetes-server")
KUBE_CONTROLLER_MANAGER = Program("kube-controller-manager", "kubernetes-server")
ETCD = Program("etcd", "etcd", ("etcd-server",), "usr/bin/etcd")
# Not usr/bin/chromium: that is a script which looks for the browser under /usr.
CHROMIUM = Program("chromium", None, ("chromium", "chromium-common", "fonts-liberation"), "usr/lib/chromium/chromium")
# These check our edits, the chart and the manual. gpuwaste itself never runs them.
KUSTOMIZE = Program("kustomize", "kustomize")
HELM = Program("helm", "kubernetes-helm")
KUBECTL = Program("kubectl", "kubernetes-client")

REQUIRED = (PROMETHEUS, REDIS)
# The programs of a group are of use only together.
OPTIONAL = (
    (KUBE_APISERVER, ETCD),
    (CHROMIUM,),
    (KUSTOMIZE, HELM),
    (KUBECTL,),
    (KUBE_SCHEDULER, KUBE_CONTROLLER_MANAGER),
)


def find(name: str) -> Path | None:
    """Returns the path of the program on PATH, or else of the copy fetched into the checkout, or else None."""
    found = shutil.which(name) or shutil.which(name, path=TOOLS / "bin")
    return Path(found) if found else None


def provide(program: Program) -> None:
    """Fetches the program unless `find` already finds it. Raises InstallError, with what to do, if that fails."""
    if find(program.name):
        return
    failures = []
    for installer in installers_for(program):
        print(f"Fetching {program.name} from {installer.source} into .tools/", file=sys.stderr)
        try:
            installer.install(program, TOOLS)
        except InstallError as error:
            failures.append(f"{installer.source}: {error}")
        else:
            return
    if failures:
        raise InstallError(f"{program.name} could not be fetched ({'; '.join(failures)}): put it on PATH")
    other_way = ", or micromamba to have it fetched" if program.conda_package else ""
    raise InstallError(f"{program.name} is missing: install it{other_way}")


def _provide_once(program: Program) -> None:
    """Provides the program, but does not retry a failed fetch for as long as the package managers stay the same."""
    sources = [installer.source for installer in installers_for(program)]
    note = TOOLS / "failed" / "+".join([program.name, *sources])
    if note.exists() and not find(program.name):
        raise InstallError(f"{note.read_text()}, or delete .tools/failed to try again")
    try:
        provide(program)
    except InstallError as error:
        if sources:
            note.parent.mkdir(parents=True, exist_ok=True)
            note.write_text(str(error))
        raise


def _offer(group: tuple[Program, ...]) -> None:
    """Provides a group of optional programs, and only warns if one of them cannot be had."""
    try:
        for program in group:
            _provide_once(program)
    except InstallError as error:
        print(f"{error}. Its tests will be skipped.", file=sys.stderr)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m sandbox.tools", description="Provide the servers.")
    parser.add_argument("purpose", choices=["demo", "test"])
    purpose = parser.parse_args(arguments).purpose
    try:
        for program in REQUIRED:
            provide(program)
    except InstallError as error:
        print(f"{error}.", file=sys.stderr)
        return 1
    if purpose == "test":
        for group in OPTIONAL:
            _offer(group)
    return 0


if __name__ == "__main__":
    sys.exit(main())

"""The chart and the image work under whichever user id a cluster assigns."""

import json
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from sandbox import demo, servers
from sandbox.github import LocalGitHub
from sandbox.slack import LocalSlack
from tests.support import ROOT, eventually, loaded, one_idle_one_busy
from tests.support.bot import PLATFORM, text_of
from tests.support.chart import NEEDED, only, render
from tests.support.edits import deployment

OPENSHIFT = "--api-versions=security.openshift.io/v1"
# As OpenShift assigns one: in no passwd file, and in the root group.
ASSIGNED = 1000680000
# Read before the tests' environment loses its home, where pip may have its index.
OUTSIDE = dict(os.environ)


@pytest.mark.parametrize(
    ("values", "flags", "user"),
    [({}, [], 65532), ({}, [OPENSHIFT], None), ({"userId": ASSIGNED}, [OPENSHIFT], ASSIGNED)],
)
def test_every_pod_asks_for_the_chosen_user_and_on_openshift_for_none(values, flags, user):
    objects = render(values | {"webhook": {"enabled": True}}, "gpuwaste", *flags)
    pods = [one["spec"]["template"]["spec"] for one in objects if one["kind"] in ("Deployment", "StatefulSet")]
    asked = [[pod["securityContext"].get(key) for key in ("runAsUser", "runAsGroup", "fsGroup")] for pod in pods]
    assert asked == [[user] * 3] * 3
    assert all(pod["securityContext"]["runAsNonRoot"] for pod in pods)


def build(folder):
    """Follows the Dockerfile, with a folder for each stage's root. Returns the image's root, variables and command."""
    allowed = [line[1:] for line in (ROOT / ".dockerignore").read_text().split() if line.startswith("!")]
    root, variables, command = folder / "root", {}, None
    for line in (ROOT / "Dockerfile").read_text().splitlines():
        if not line or line.startswith("#"):
            continue
        # Each stage is built at the same path, since a virtual environment has its own written in it.
        line = line.replace(" /", f" {root}/").replace('"/', f'"{root}/').replace("=/", f"={root}/")
        match shlex.split(line):
            case ["FROM", *_]:
                if root.exists():
                    root.rename(folder / "build")
                (root / "opt").mkdir(parents=True)
                for made in (root, root / "opt"):
                    made.chmod(0o755)
            case ["COPY", ".", target]:
                Path(target).mkdir()
                subprocess.run(["cp", "-r", *allowed, target], cwd=ROOT, check=True)
            case ["COPY", "--from=build", source, target]:
                (folder / "build" / Path(source).relative_to(root)).rename(target)
            case ["RUN", *_]:
                # The system's Python, as in the image: another user may not enter the home that has a private one.
                outside = OUTSIDE | {"PATH": os.defpath + ":/usr/local/bin", "PYTHONPATH": ""}
                subprocess.run(line.removeprefix("RUN "), shell=True, env=outside, cwd=root, check=True, umask=0o022)
            case ["ENV", assignment]:
                name, _, value = assignment.partition("=")
                variables[name] = value.replace("$PATH", os.defpath)
            case ["USER", user]:
                assert int(user.partition(":")[0]) > 0  # or Kubernetes cannot tell that it is not root
            case ["ENTRYPOINT", *_]:
                command = json.loads(line.removeprefix("ENTRYPOINT "))
            case _:
                pytest.fail(f"This test cannot follow: {line}")
    shutil.rmtree(folder / "build")
    return root, variables, command


def mount_credentials(kubeconfig, root):
    """Copies a kubeconfig and its authority to where any user can read them, as a pod's own account is."""
    config = json.loads(kubeconfig.read_text())
    cluster = config["clusters"][0]["cluster"]
    cluster["certificate-authority"] = str(shutil.copyfile(cluster["certificate-authority"], root / "ca.crt"))
    (root / "kubeconfig").write_text(json.dumps(config))
    for name in ("ca.crt", "kubeconfig"):
        (root / name).chmod(0o644)


def mount_settings(settings, root):
    """Renders the chart, and writes its ConfigMap into the image. Returns the container's arguments and variables."""
    objects = render({"settings": settings, "redis": {"enabled": False}})
    (container,) = only(objects, "Deployment")["spec"]["template"]["spec"]["containers"]
    (mount,) = container["volumeMounts"]
    folder = Path(f"{root}{mount['mountPath']}")
    folder.mkdir(parents=True)
    for name, text in only(objects, "ConfigMap")["data"].items():
        (folder / name).write_text(text)
    subprocess.run(["chmod", "-R", "a+rX", folder.parent], check=True)
    return container["args"], {one["name"]: f"{root}{one['value']}" for one in container["env"]}


def as_the_chart_runs_it(command):
    """Wraps a command so that it has a mount namespace of its own, with nothing writable, and an assigned user."""
    script = (
        "for point in $(findmnt -rn -o TARGET); do mount -o remount,bind,ro $point 2>/dev/null; done; "
        "for folder in / /tmp /var/tmp; do ! test -w $folder || exit 1; done; "
        f'exec setpriv --reuid={ASSIGNED} --regid=0 --clear-groups --no-new-privs "$@"'
    )
    return ["unshare", "--mount", "--propagation=private", "sh", "-c", script, "sh", *command]


@pytest.mark.slow
def test_the_dockerfiles_steps_give_a_bot_that_runs_as_anyone_on_a_read_only_root(redis_url):
    if subprocess.run(shlex.join(as_the_chart_runs_it(["true"])), shell=True, capture_output=True).returncode:
        pytest.skip("this needs root, and leave to make a mount namespace")
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as folder,  # which any user may enter
        LocalSlack([PLATFORM, "team-vision"]) as slack,
        LocalGitHub(files={"idle.yaml": deployment()}) as github,
    ):
        Path(folder).chmod(0o755)
        root, variables, command = build(Path(folder))
        with loaded(one_idle_one_busy(hours=80)) as store:
            store.cluster.scrape(store.url)
            mount_credentials(store.kubeconfig, root)
            settings = NEEDED | {"prometheus": store.url, "kubeconfig": f"{root}/kubeconfig"}
            arguments, from_the_chart = mount_settings(settings, root)
            variables |= from_the_chart | demo.endpoints(slack, github, redis_url)
            address = f"127.0.0.1:{servers.free_port()}"  # in place of the chart's, which comes earlier
            wrapped = as_the_chart_runs_it([*command, *arguments, f"--listen={address}"])
            with subprocess.Popen(wrapped, env=variables, cwd=root, stderr=subprocess.PIPE, text=True) as bot:
                try:
                    eventually(lambda: bot.poll() is not None or slack.messages("team-vision"))
                    assert bot.poll() is None
                    assert servers.answers(f"http://{address}/readyz")
                    (card,) = slack.messages("team-vision")
                    slack.click(card, "Approve")
                    eventually(lambda: "/pull/1" in text_of(slack.messages("team-vision")[0]))
                finally:
                    bot.terminate()
                    print(log := bot.communicate(timeout=60)[1])
    assert (bot.returncode, "level=warning" in log, "level=error" in log) == (0, False, False)

"""The chart, rendered by the real Helm."""

import subprocess

import yaml

from tests.support import ROOT, program
from tests.support.bot import PLATFORM

CHART, NAMESPACE = ROOT / "manifests/chart", "finops"
NEEDED = {"prometheus": "http://prometheus:9090", "repo": "acme/gitops", "channel": PLATFORM}


def helm(values, release="gpuwaste", *flags):
    values = {"image": {"repository": "example.com/gpuwaste"}, "settings": NEEDED} | values
    command = [program("helm"), "template", release, CHART, f"--namespace={NAMESPACE}", "--values=-", *flags]
    return subprocess.run(command, input=yaml.safe_dump(values), capture_output=True, text=True)


def render(values, release="gpuwaste", *flags):
    done = helm(values, release, *flags)
    assert done.returncode == 0, done.stderr
    return list(filter(None, yaml.safe_load_all(done.stdout)))


def only(objects, kind):
    (one,) = (one for one in objects if one["kind"] == kind)
    return one

"""The manual's commands run, from a copy of the checkout, and its links and generated parts are current."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig

import pytest
import yaml

from core.actions import NAMES as ACTIONS
from docs import examples
from docs import settings as settings_page
from gpuwaste.settings import Settings, load
from sandbox import demo, research, servers
from sandbox.github import LocalGitHub
from sandbox.slack import LocalSlack
from tests.support import ROOT, installed, loaded, program

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
# `make` runs these very tests, no container engine is needed, and `serve` would never return.
SHELL = """
set -euo pipefail
make() { command make --just-print "$@"; }
docker() { :; }
gpuwaste() {
    if [ "$1" != serve ]; then command gpuwaste "$@"; return; fi
    "$(type -P gpuwaste)" "$@" 2> serve.log &
    until grep -q event=serving serve.log; do kill -0 $! || { cat serve.log >&2; exit 1; }; sleep 0.2; done
    kill $! && wait $! && rm serve.log
}
"""


def blocks(language):
    return [block for page in PAGES for block in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)]


@pytest.mark.slow
def test_every_command_runs_with_the_package_that_the_readme_installs(tmp_path, redis_url):
    checkout, cluster = tmp_path / "checkout", research.cluster()
    shutil.copytree(ROOT, checkout, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    servers.write_files(tmp_path / "gitops", research.FILES)
    cluster.interval = 240
    with (
        loaded(cluster) as store,
        LocalSlack(research.CHANNELS) as slack,
        LocalGitHub(files=research.FILES) as github,
        demo.repeating(lambda: cluster.scrape(store.url), demo.SCRAPE_SECONDS),
    ):
        cluster.scrape(store.url)
        script = "".join(blocks("sh"))
        local = {"http://localhost:9090": store.url, "redis://localhost:6379/0": redis_url, "ghp_…": github.token}
        for theirs, ours in (local | {"xoxb-…": slack.bot_token, "xapp-…": slack.app_token}).items():
            script = script.replace(theirs, ours)
        environment = {
            "HOME": str(tmp_path),
            "PATH": os.pathsep.join([*(str(program(name).parent) for name in ("helm", "kubectl")), os.defpath]),
            "KUBECONFIG": str(store.api.admin_kubeconfig),
            "SLACK_API_URL": slack.api_url,
            "GITHUB_API_URL": github.api_url,
            # The dependencies are this environment's, so that nothing is fetched.
            "PYTHONPATH": sysconfig.get_path("purelib"),
            "PIP_NO_INDEX": "1",
            "PIP_NO_BUILD_ISOLATION": "0",
        }
        script = f'{SHELL}python3() {{ {sys.executable} "$@"; }}\n{script}'
        done = subprocess.run(["bash", "-c", script], cwd=checkout, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
        assert store.api.exists(
            {
                "apiVersion": "apps/v1",
                "kind": "Deployment",
                "metadata": dict.fromkeys(["name", "namespace"], "gpuwaste"),
            }
        )
    assert "Would post to #team-vision" in done.stdout


@pytest.mark.parametrize("block", blocks("yaml"), ids=lambda block: block.partition(":")[0])
def test_every_example_of_settings_loads(block, tmp_path):
    content = yaml.safe_load(block)
    (path := tmp_path / "settings.yaml").write_text(yaml.safe_dump(content := content.get("settings", content)))
    assert load(path, {}).model_fields_set == set(content)


def test_the_settings_page_is_what_the_types_give():
    assert settings_page.PAGE.read_text() == settings_page.page(), "run python docs/settings.py"


def test_the_settings_page_names_every_setting():
    assert Settings.model_fields.keys() <= set(re.findall(r"`(\w+)`", settings_page.PAGE.read_text()))


def test_every_action_has_a_diff_in_the_order_in_which_the_rules_prefer_them():
    shown = examples.SLOT.findall((ROOT / "docs/actions.md").read_text())
    assert [*shown, "leave_alone"] == list(ACTIONS)


@pytest.mark.slow
def test_the_examples_are_what_gpuwaste_prints_today():
    made = examples.examples()
    for page in examples.PAGES:
        assert page.read_text() == examples.filled(page, made), "run python -m docs.examples"
    assert made.keys() == {name for page in examples.PAGES for name in examples.SLOT.findall(page.read_text())}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target in re.findall(r"\]\((?!http)(.*?)\)", page.read_text()):
        path, _, anchor = target.partition("#")
        headings = re.findall(r"^#+ (.*)", (page.parent / path if path else page).read_text(), re.MULTILINE)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings]


def test_the_version_is_the_charts_and_commands_complete():
    chart = yaml.safe_load((ROOT / "manifests/chart/Chart.yaml").read_text())
    assert installed("--version").stdout == f"gpuwaste {chart['appVersion']}\n"
    asked = {"_GPUWASTE_COMPLETE": "complete_bash", "COMP_WORDS": "gpuwaste serve --dr", "COMP_CWORD": "2"}
    assert installed(**asked).stdout.split() == ["--dry-run"]

"""Time to read and index a large repository from the local GitHub, and then to find every workload's source in it.

Run as `python -m benchmarks.repository [--files 20000]`.
"""

import argparse
import sys
import time

from gpuwaste.settings import Secrets, Settings
from gpuwaste.wiring import App
from sandbox.github import LocalGitHub
from sandbox.research_files import HUB_VALUES, deployment_manifest

FILES_AN_APP = 5


def app(name: str) -> dict[str, str]:
    """Returns one app's files by path: a Kustomize base with two overlays, and a file of Helm values."""
    overlay = "namespace: {}\nresources:\n  - ../base\n"
    return {
        f"apps/{name}/base/deployment.yaml": deployment_manifest("any", name, "Serves.", 2, "a100", {}),
        f"apps/{name}/base/kustomization.yaml": "resources:\n  - deployment.yaml\n",
        **{f"apps/{name}/{stage}/kustomization.yaml": overlay.format(stage) for stage in ("prod", "staging")},
        f"hubs/{name}/values.yaml": HUB_VALUES,
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.repository", description=__doc__)
    parser.add_argument("--files", type=int, default=20_000)
    apps = parser.parse_args().files // FILES_AN_APP
    files: dict[str, str] = {}
    for n in range(apps):
        files |= app(f"app-{n}")
    with LocalGitHub(files=files) as github:
        secrets = Secrets.model_validate({"github_token": github.token, "github_api_url": github.api_url})
        start = time.perf_counter()
        (indexed,) = App(Settings(repo=github.repo), secrets).repositories.heads().indexed
        read = time.perf_counter()
        found = len(indexed.objects("Deployment")), len(indexed.values(("cull",)))
        if found != (2 * apps, apps):
            sys.exit(f"Found {found} workloads and hubs in {apps} apps, so the speed means nothing.")
        print(
            f"{len(indexed.index.texts):,} files in {len(github.requests)} requests: read and indexed in "
            f"{read - start:.1f} s, and every source worked out in {time.perf_counter() - read:.1f} s more"
        )


if __name__ == "__main__":
    main()

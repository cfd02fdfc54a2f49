"""Time to read and index a large repository from the local GitHub, and then to plan edits in it.

Run as `python -m benchmarks.repository [--files 20000] [--edits 40]`.
"""

import argparse
import sys
import time

from core.artifacts.repository import Repository
from core.model.cluster.inventory import Inventory, Workload
from core.model.cluster.kinds import WorkloadClass
from core.model.remedies.proposals import Advice, Remedy
from core.model.waste.findings import Subject
from gpuwaste.settings import Secrets, Settings
from gpuwaste.wiring import App
from sandbox.github import LocalGitHub
from sandbox.research_files import deployment_manifest

STAGES = ("prod", "staging")
PATCH = "apiVersion: apps/v1\nkind: Deployment\nmetadata:\n  name: {name}\nspec:\n  paused: false\n"


def monorepo(names: list[str], is_patched: bool) -> dict[str, str]:
    """Returns the files of some apps that two overlays share. With `is_patched`, each overlay patches every app."""
    files = {}
    for name in names:
        files[f"apps/{name}/deployment.yaml"] = deployment_manifest("any", name, "Serves.", 2, "a100", {})
        files[f"apps/{name}/kustomization.yaml"] = "resources:\n  - deployment.yaml\n"
    resources = "".join(f"  - ../../apps/{name}\n" for name in names)
    for stage in STAGES:
        overlay = f"namespace: {stage}\nresources:\n{resources}"
        if is_patched:
            files |= {f"envs/{stage}/{name}.yaml": PATCH.format(name=name) for name in names}
            overlay += "patches:\n" + "".join(f"  - path: {name}.yaml\n" for name in names)
        files[f"envs/{stage}/kustomization.yaml"] = overlay
    return files


def scale_to_zero(app: App, repository: Repository, name: str, edited: dict[str, str]) -> None:
    """Plans one service's edit on top of the earlier ones, as `gpuwaste plan` does."""
    workload = Workload(namespace="prod", name=name, kind="Deployment", category=WorkloadClass.SERVICE, team="any")
    inventory = Inventory(at=0, nodes={}, workloads={workload.key: workload}, usual_gpu_resource="nvidia.com/gpu")
    target = Subject(namespace="prod", name=name, object_kind="Deployment")
    remedy = Remedy(
        action="scale_to_zero", target=target, teams=(), node_pool=None, findings=(), advice=Advice(title="", how="")
    )
    for file in app.planner.plan_edits(remedy, [repository], inventory, edited).files:
        edited[file.path] = file.after


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.repository", description=__doc__)
    parser.add_argument("--files", type=int, default=20_000)
    parser.add_argument("--edits", type=int, default=40)
    parser.add_argument("--patched", action="store_true", help="give each overlay a patch for every app")
    arguments = parser.parse_args()
    files_an_app = 2 + len(STAGES) if arguments.patched else 2
    names = [f"app-{n}" for n in range(arguments.files // files_an_app)]
    with LocalGitHub(files=monorepo(names, arguments.patched)) as github:
        secrets = Secrets.model_validate({"github_token": github.token, "github_api_url": github.api_url})
        app = App(Settings(repo=github.repo), secrets)
        start = time.perf_counter()
        (repository,) = app.repositories.heads().indexed
        read = time.perf_counter()
    edited: dict[str, str] = {}
    scale_to_zero(app, repository, names[0], edited)
    first = time.perf_counter()
    for name in names[1 : arguments.edits]:
        scale_to_zero(app, repository, name, edited)
    zeros = sum(text.count(": 0\n") for path, text in edited.items() if path.startswith("envs/prod/"))
    if zeros != arguments.edits:
        sys.exit("Not every edit was made, so the speed means nothing.")
    print(
        f"{len(repository.index.texts):,} files: read and indexed in {read - start:.1f} s, the first edit in "
        f"{first - read:.1f} s, and {arguments.edits - 1} more in {time.perf_counter() - first:.1f} s"
    )


if __name__ == "__main__":
    main()

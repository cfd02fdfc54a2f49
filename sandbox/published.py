"""Fetches GitHub's and Slack's own descriptions of their APIs into the checkout, for the tests to check against.

Run as `python -m sandbox.published`. They are other people's work, and so are not in the repository.
"""

import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from sandbox.tools import TOOLS

OPENAPI = "@octokit/openapi@24.0.0"
SLACK_TYPES = "@slack/types@3.4.0"
# Slack publishes TypeScript, which this turns into JSON Schema.
GENERATOR = "ts-json-schema-generator@2.10.0"

GITHUB = TOOLS / "published" / f"github-{OPENAPI.rpartition('@')[2]}.json"
SLACK = TOOLS / "published" / f"slack-{SLACK_TYPES.rpartition('@')[2]}.json"


def _github(folder: Path) -> bytes:
    """Returns the OpenAPI description of github.com, without its examples."""
    subprocess.run(["npm", "pack", "--silent", OPENAPI], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    with tarfile.open(next(folder.glob("*.tgz"))) as archive:
        file = archive.extractfile("package/generated/api.github.com.json")
        description = json.load(file) if file else {}
    del description["components"]["examples"]
    return json.dumps({key: description[key] for key in ("paths", "components")}).encode()


def _slack(folder: Path) -> bytes:
    """Returns the JSON Schema of a block."""
    install = ["npm", "install", "--silent", "--ignore-scripts", "--prefix=.", SLACK_TYPES, GENERATOR]
    subprocess.run(install, cwd=folder, check=True)
    types = "--path=node_modules/@slack/types/dist/index.d.ts"
    generate = ["node_modules/.bin/ts-json-schema-generator", types, "--type=KnownBlock", "--no-type-check"]
    subprocess.run([*generate, "--out=block.json"], cwd=folder, check=True)
    return (folder / "block.json").read_bytes()


def main() -> None:
    for path, fetch in ((GITHUB, _github), (SLACK, _slack)):
        if path.exists():
            continue
        if not shutil.which("npm"):
            print(f"{path.name} cannot be fetched without npm. Its checks will be skipped.", file=sys.stderr)
            continue
        print(f"Fetching {path.name} from npm into .tools/", file=sys.stderr)
        try:
            with tempfile.TemporaryDirectory() as folder:
                content = fetch(Path(folder))
        except (OSError, subprocess.CalledProcessError) as error:
            print(f"{path.name} could not be fetched ({error}). Its checks will be skipped.", file=sys.stderr)
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


if __name__ == "__main__":
    main()

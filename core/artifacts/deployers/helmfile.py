"""helmfile. Its releases are not followed, but are read far enough to keep from editing their values in vain."""

import posixpath
from collections.abc import Iterator
from typing import Any

from core.artifacts.deployers.deployer import Deployer
from core.artifacts.paths import beside
from core.artifacts.steps import Unfollowed
from core.model.trees import dig, list_at, text_at


class Helmfile(Deployer):
    def unfollowed_values(self) -> Iterator[tuple[str, Unfollowed]]:
        for path in self.index.plain_yaml:
            if "helmfile" not in path:
                continue
            for document in self.index.load(path):
                for release in list_at(document, "releases"):
                    yield from _files_of(release, path)


def _files_of(release: Any, helmfile: str) -> Iterator[tuple[str, Unfollowed]]:
    """Yields each values file that a release reads, with the values that the helmfile itself adds."""
    files = [posixpath.join(text_at(release, "chart"), "values.yaml")]
    inline = [dig(release, "set")]
    for entry in list_at(release, "values"):
        if isinstance(entry, str):
            files.append(entry)
        else:
            inline.append(entry)
    for file in files:
        yield beside(helmfile, file), Unfollowed(helmfile, str(inline))


DEPLOYER = Helmfile

"""Reads a commit's files from GitHub's archive of it, however many there are. Nothing is written to disk."""

import gzip
import tarfile
import zlib
from collections.abc import Callable
from typing import IO, cast

import requests

from core.model.errors import UnavailableError
from core.repos.files import Files

TIMEOUT_SECONDS = 60


def download(link: str, source: str, is_wanted: Callable[[str], bool]) -> Files:
    """Downloads the wanted files of an archive. Errors name its `source`, and never the link, which holds a token."""
    with requests.get(link, stream=True, timeout=TIMEOUT_SECONDS) as reply:
        if not reply.ok:
            raise UnavailableError(f"GitHub answered {reply.status_code} for the archive of {source}. Try again later.")
        try:
            return _unpack(gzip.GzipFile(fileobj=reply.raw), Files(source), is_wanted)
        except (EOFError, gzip.BadGzipFile, tarfile.TarError, zlib.error):
            raise UnavailableError(f"The archive of {source} came incomplete or damaged. Try again later.") from None


def _unpack(stream: gzip.GzipFile, files: Files, is_wanted: Callable[[str], bool]) -> Files:
    with tarfile.open(fileobj=stream, mode="r|") as archive:
        for member in archive:
            path = member.name.partition("/")[2]  # everything lies in one top folder
            if member.issym():
                files.links[path] = member.linkname
            if is_wanted(path) and not member.isdir():
                files.add(path, member.size if member.isfile() else None, _reader(archive, member))
                if member.mode & 0o100:
                    files.executable.add(path)
    stream.read()  # tarfile takes a cut between two files for the end, but gzip then checks its length and sum
    return files


def _reader(archive: tarfile.TarFile, member: tarfile.TarInfo) -> Callable[[], bytes]:
    return lambda: cast(IO[bytes], archive.extractfile(member)).read()

"""A checkout gets all of an edit or none of it."""

import pytest

from core.artifacts.formats import is_readable
from core.model.errors import GpuWasteError
from core.model.remedies.proposals import FileChange
from core.repos.local import LocalCheckout

BEFORE = {"a.yaml": b"a: 1\r\n", "b.yaml": b"b: 1\n"}
CHANGES = [
    FileChange(path="a.yaml", before="a: 1\r\n", after="a: 0\r\n"),
    FileChange(path="b.yaml", before="b: 1\n", after="b: 0\n"),
    FileChange(path="new.yaml", before=None, after="c: 0\n"),
]


def checkout(root, files):
    for name, content in files.items():
        (root / name).write_bytes(content)
    return LocalCheckout(root)


def test_every_file_is_written_with_its_own_line_ends(tmp_path):
    local = checkout(tmp_path, BEFORE)
    local.write(CHANGES)
    assert local.read(is_readable).contents == {"a.yaml": b"a: 0\r\n", "b.yaml": b"b: 0\n", "new.yaml": b"c: 0\n"}


@pytest.mark.parametrize("name", ["b.yaml", "new.yaml"])
def test_one_file_saved_in_the_meantime_stops_them_all(tmp_path, name):
    local = checkout(tmp_path, files := BEFORE | {name: b"mine: 1\n"})
    with pytest.raises(GpuWasteError, match=f"{name} changed while it was being read"):
        local.write(CHANGES)
    assert local.read(is_readable).contents == files


def test_a_new_file_with_no_folder_to_go_in_stops_them_all(tmp_path):
    local = checkout(tmp_path, BEFORE)
    with pytest.raises(GpuWasteError, match="nothing was written"):
        local.write([*CHANGES, FileChange(path="gone/new.yaml", before=None, after="d: 0\n")])
    assert local.read(is_readable).contents == BEFORE

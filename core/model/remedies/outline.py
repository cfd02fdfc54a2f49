"""Reads which block each line of a file is in, by indentation alone, so that it serves YAML, JSON and Terraform."""

import re
from collections import defaultdict
from collections.abc import Sequence

# A line that says which object or list item its block is.
NAMING = re.compile(r"""(?:- +)?"?(kind|name|namespace)"?\s*[:=]\s*"?([^\s",]+)""")
METADATA = ("metadata:", '"metadata": {')


class Outline:
    """The blocks of one file. A block is known by the index of its first line, and a document by a negative number."""

    def __init__(self, lines: Sequence[str]) -> None:
        self._texts = [line.strip() for line in lines]
        self._parents: list[int] = []
        self._children: dict[int, list[int]] = defaultdict(list)
        self._documents = [-1]
        open_blocks: list[tuple[int, int]] = []
        for index, (line, text) in enumerate(zip(lines, self._texts, strict=True)):
            if line.startswith("---"):
                self._documents.append(self._documents[-1] - 1)
                open_blocks.clear()
            has_content = bool(text) and not text.startswith(("#", "---"))
            depth = len(line) - len(line.lstrip())
            if text.startswith("- "):
                depth += 1  # YAML lets a list's items stand level with its key
            while has_content and open_blocks and open_blocks[-1][0] >= depth:
                open_blocks.pop()
            parent = open_blocks[-1][1] if open_blocks else self._documents[-1]
            self._parents.append(parent)
            if has_content:
                self._children[parent].append(index)
                open_blocks.append((depth, index))

    def parents(self, index: int) -> list[int]:
        """Returns the lines that open the blocks around a line, the outermost first."""
        return self._blocks_around(index)[1:]

    def address(self, index: int) -> tuple[object, ...]:
        """Returns what tells a line from a like one elsewhere: the keys above it, and the names of their objects."""
        blocks = [*self._blocks_around(index), index]
        keys = [self._texts[parent].partition(" #")[0].rstrip() for parent in self.parents(index)]
        return tuple(keys), tuple(tuple(sorted(self._names_in(block).items())) for block in blocks)

    def objects(self) -> list[str]:
        """Returns the kind and name of each document that has both."""
        named = [self._names_in(document) for document in self._documents]
        return [f"{names['kind']} {names['name']}" for names in named if {"kind", "name"} <= names.keys()]

    def _blocks_around(self, index: int) -> list[int]:
        blocks = [self._parents[index]]
        while blocks[-1] >= 0:
            blocks.append(self._parents[blocks[-1]])
        return blocks[::-1]

    def _names_in(self, block: int) -> dict[str, str]:
        names: dict[str, str] = {}
        for child in self._children.get(block, ()):
            if self._texts[child] in METADATA:
                names |= self._names_in(child)
            elif not self._texts[child].startswith("- ") and (naming := NAMING.match(self._texts[child])):
                names[naming[1]] = naming[2]
        return names

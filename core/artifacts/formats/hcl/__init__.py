"""HCL, in which Terraform, OpenTofu and Terragrunt are written."""

from collections.abc import Sequence
from typing import Any

from core.artifacts.formats.format import FieldValue, FileFormat
from core.artifacts.formats.hcl.parser import parse
from core.artifacts.formats.hcl.spans import nearest_part, set_fields
from core.model.trees import Keys


class HclFormat(FileFormat):
    def claims(self, path: str) -> bool:
        return path.endswith((".tf", ".tofu", ".tfvars", ".hcl"))

    def documents(self, text: str) -> list[Any]:
        """Returns the file's syntax, since its values depend on the other files of its module."""
        return [parse(text)]

    def with_fields(self, text: str, fields: Sequence[FieldValue]) -> str:
        return set_fields(text, fields)

    def line_of(self, text: str, keys: Keys) -> int | None:
        return nearest_part(parse(text), keys).span.line if keys else None


FORMAT = HclFormat()

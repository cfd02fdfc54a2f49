"""Our own errors, so that no SDK's exception leaves its adapter."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:  # --help imports this module, and should not wait for pydantic
    from pydantic import ValidationError


class GpuWasteError(Exception):
    """A fault that a person has to fix. Its text is one line with the cause and the fix."""


class UnavailableError(GpuWasteError):
    """A service failed in a way that may pass, so the same work is worth trying again."""


class QuestionError(GpuWasteError):
    """A question has no answer as it was put. Its text is for the person who asked, and names no setting."""


def root_cause(error: BaseException) -> str:
    """Returns the innermost reason for an error, such as "Connection refused", without the layers that SDKs add."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    text = str(getattr(error, "strerror", None) or error)
    return " ".join(text.split())[:200]


def why_invalid(error: "ValidationError") -> str:
    """Says what is wrong with the first value that failed validation, in our own validator's words if it was ours."""
    first = error.errors()[0]
    if first["type"] == "value_error":
        return str(first["ctx"]["error"])
    return first["msg"].replace("Input should", "it should")

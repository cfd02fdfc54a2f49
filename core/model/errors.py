"""Our own errors, so that no SDK's exception leaves its adapter."""


class GpuWasteError(Exception):
    """Something a person has to mend. Its text is one line with the cause and the fix."""


class UnavailableError(GpuWasteError):
    """A service failed in a way that may pass, so the same work is worth trying again."""


def root_cause(error: BaseException) -> str:
    """The innermost reason, such as "Connection refused", without the layers that SDKs add."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return " ".join(str(getattr(error, "strerror", None) or error).split())[:200]

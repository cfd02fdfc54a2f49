"""A local GitHub that the real PyGithub can talk to, for the tests and the demo."""

from sandbox.github.local import LocalGitHub

__all__ = ["LocalGitHub"]

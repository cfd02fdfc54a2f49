"""The tools that take files in Git to objects in a cluster, one module each.

A module says only how a live object comes from its layers in the repository. It is found by its `DEPLOYER`, and need
not be listed anywhere.
"""

from core.artifacts.deployers.deployer import Deployer
from core.model.discovery import found_in

DEPLOYERS: list[type[Deployer]] = found_in(__name__, "DEPLOYER")

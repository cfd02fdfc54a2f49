"""helmfile. Its templates are worked out as far as they depend on the environment's name, and it is never run."""

from core.artifacts.deployers.helmfile.deployer import Helmfile

DEPLOYER = Helmfile

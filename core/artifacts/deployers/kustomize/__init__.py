"""Kustomize, and plain manifests as the case with no kustomization. Its work is modelled, and it is never run."""

from core.artifacts.deployers.kustomize.deployer import Kustomize

DEPLOYER = Kustomize

"""Terraform and OpenTofu. Their code is worked out as far as it depends on the repository, and they are never run."""

from core.artifacts.deployers.terraform.deployer import Terraform

DEPLOYER = Terraform

"""What a node's GPUs are, and how much of a whole card each unit that it advertises is."""

import re
from dataclasses import dataclass
from functools import cached_property

from core.sources.metrics.devices import Device
from core.sources.objects.types import RawNode, Tags

POOL_LABELS = (
    "karpenter.sh/nodepool",
    "karpenter.sh/provisioner-name",
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "doks.digitalocean.com/node-pool",
    "kops.k8s.io/instancegroup",
)
MANAGERS = {
    "karpenter.sh/nodepool": "Karpenter",
    "eks.amazonaws.com/nodegroup": "EKS",
    "alpha.eksctl.io/nodegroup-name": "EKS",
    "cloud.google.com/gke-nodepool": "GKE",
}
SPOT_LABELS = {
    "karpenter.sh/capacity-type": "spot",
    "eks.amazonaws.com/capacityType": "SPOT",
    "cloud.google.com/gke-spot": "true",
    "cloud.google.com/gke-preemptible": "true",
    "kubernetes.azure.com/scalesetpriority": "spot",
}
# An unrequested GPU above this is in use all the same, and so is not free.
IN_USE = 0.01
PRODUCT = "nvidia.com/gpu.product"
# What people call a card: "NVIDIA A100-SXM4-80GB" is an "A100 80GB".
MODEL_NOISE = re.compile(r"NVIDIA|TESLA|SXM\d?|PCIE|HBM\d\w?|SHARED")


def pool_named(labels: Tags, pool_label: str | None) -> str | None:
    return labels.get(*filter(None, [pool_label]), *POOL_LABELS)


@dataclass(frozen=True)
class Hardware:
    raw: RawNode
    devices: list[Device]

    @property
    def advertised(self) -> bool:
        """False under DRA, where only DCGM tells what the node has."""
        return bool(self.raw.offered)

    @cached_property
    def model(self) -> str:
        reported = next((device.model for device in self.devices if device.model), None)
        name = self.raw.labels.get(PRODUCT) or reported or self.raw.labels.get("cloud.google.com/gke-accelerator")
        words = re.split(r"[-_ ]+", (name or "").upper().partition("-MIG-")[0])
        return " ".join(word for word in words if word and not MODEL_NOISE.fullmatch(word)) or "GPU"

    @property
    def memory_mib(self) -> float | None:
        labelled = self._number("nvidia.com/gpu.memory")
        return labelled or min((d.memory_mib for d in self.devices if d.memory_mib), default=None)

    @property
    def manager(self) -> str | None:
        return next((name for label, name in MANAGERS.items() if self.raw.labels.get(label)), None)

    @property
    def spot(self) -> bool:
        return any(self.raw.labels.get(key) == value for key, value in SPOT_LABELS.items())

    @property
    def reserved(self) -> bool:
        return self.raw.labels.get("karpenter.sh/capacity-type") == "reserved"

    @cached_property
    def gpus(self) -> float:
        if not self.advertised:
            return sum(map(self.size_of, self.devices))
        return round(sum(amount * self.share(resource) for resource, amount in self.raw.offered.items()), 9)

    @property
    def time_sliced(self) -> bool:
        """Or under MPS, which looks the same from outside."""
        return any(self.replicas(resource) > 1 for resource in self.raw.offered)

    @property
    def all_devices_report(self) -> bool:
        """Never by a guess at sharing, since a card that is silent looks just like that."""
        expected = sum(amount / (self._stated_replicas(resource) or 1) for resource, amount in self.raw.offered.items())
        return len(self.devices) >= max(1, round(expected))

    def share(self, resource: str) -> float:
        profile = resource if "_mig_" in resource else self._single_profile
        return self.slice(profile) / self.replicas(resource)

    def size_of(self, device: Device) -> float:
        return self.slice(device.profile)

    @property
    def sharing_is_guessed(self) -> bool:
        return self.time_sliced and not any(map(self._stated_replicas, self.raw.offered))

    def replicas(self, resource: str) -> float:
        """With no label to say, sharing shows as more units than there are devices."""
        return self._stated_replicas(resource) or self._units_per(len(self.devices))

    def _stated_replicas(self, resource: str) -> float | None:
        key = f"{resource.removesuffix('_shared')}_replicas"
        if (labelled := self._number(key, "cloud.google.com/gke-max-shared-clients-per-gpu")) is not None:
            return max(1, labelled)
        if (cards := self._number("nvidia.com/gpu.count")) and "_mig_" not in resource:
            return self._units_per(cards)
        return 1 if self.raw.labels.get("cloud.google.com/gke-accelerator") else None  # GKE labels every shared node

    def _units_per(self, devices: float) -> float:
        units = sum(self.raw.offered.values())
        return units / devices if devices and units > devices and units % devices == 0 else 1

    @cached_property
    def _single_profile(self) -> str:
        """Under MIG's single strategy, `nvidia.com/gpu` counts slices of this profile."""
        if any("_mig_" in resource for resource in self.raw.offered):
            return ""
        labels = self.raw.labels
        return (
            (labels.get(PRODUCT) or "").partition("-MIG-")[2]
            or labels.get("cloud.google.com/gke-gpu-partition-size")
            or next((device.profile for device in self.devices), "")
        )

    def slice(self, profile: str) -> float:
        """A MIG profile's part of the card's compute: "2g.20gb" is two sevenths."""
        match = re.search(r"(\d+)g[._]\d", profile)
        return int(match[1]) / (4 if "A30" in self.model.split() else 7) if match else 1

    def _number(self, *keys: str) -> float | None:
        text = self.raw.labels.get(*keys) or ""
        return float(text) if text.isdecimal() else None

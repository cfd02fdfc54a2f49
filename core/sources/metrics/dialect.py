"""Every name under which dcgm-exporter and its scrapers say the same thing. A new dialect is a row here."""

from dataclasses import dataclass, replace
from enum import Enum

from core.model.errors import GpuWasteError
from core.sources.metrics.prometheus import Labels, Prometheus
from core.sources.metrics.promql import matches

MIB = 1 << 20
# (namespace, pod) of the holder, most trusted first: without honorLabels, `pod` is the exporter.
HOLDER_LABELS = (
    ("exported_namespace", "exported_pod"),
    ("pod_namespace", "pod_name"),
    ("exported_namespace", "pod"),  # a target with a namespace label and no pod label
    ("namespace", "pod"),
)
CARD_LABELS = ("UUID", "uuid")
SLICE_LABELS = ("GPU_I_ID", "gpu_i_id")
PROFILE_LABELS = ("GPU_I_PROFILE", "gpu_i_profile")
MODEL_LABELS = ("modelName", "modelname")
HOST_LABELS = ("node", "kubernetes_node", "Hostname", "hostname", "instance", "pod")
POWER_LIMITS = (
    "ENFORCED_POWER_LIMIT",
    "POWER_MGMT_LIMIT",
    "BOARD_POWER_LIMIT_ENFORCED_WATTS",
    "BOARD_POWER_LIMIT_REQUESTED_WATTS",
)
EXPORTER_POD = ".*(dcgm|exporter).*"


class NoGpuMetricsError(GpuWasteError):
    """The store answers, and knows nothing of DCGM."""


@dataclass(frozen=True)
class Metric:
    name: str
    unit: float
    """The reading that means a fully busy GPU, or one MiB, degree or watt."""
    ceiling: float
    """Readings above this are garbage or sentinels."""

    def valid(self, selector: str) -> str:
        """Comparing also drops NaN."""
        return f"{selector} >= 0 <= {self.ceiling:.0f}"


def _percent(name: str) -> Metric:
    return Metric(f"DCGM_FI_{name}", 100, 100)


def _ratio(name: str) -> Metric:
    return Metric(f"DCGM_FI_{name}", 1, 10)  # on MIG a true reading can exceed 1


def _memory(name: str) -> tuple[Metric, Metric]:
    return Metric(f"DCGM_FI_{name}", 1, 1e6), Metric(f"DCGM_FI_{name}_BYTES", MIB, 1e6 * MIB)


def _health(ceiling: float, *names: str) -> tuple[Metric, ...]:
    return tuple(Metric(f"DCGM_FI_DEV_{name}", 1, ceiling) for name in names)


class Role(Enum):
    COMPUTE = "tells how busy a GPU is; its zero shows that the GPU was watched and quiet"
    VIDEO = "tells how busy the video engines are"
    VETO = "shows work that the others miss; its zero proves nothing"
    MEMORY = "tells how much memory is in use"
    HEALTH = "tells how hot a GPU is, or what it draws"


@dataclass(frozen=True)
class Signal:
    name: str
    role: Role
    metrics: tuple[Metric, ...]
    """Old and new names, since a window can straddle an upgrade."""
    true_on_mig: bool = True
    implied_by_work: bool = False
    """Whether it adds nothing to a bucket in which other signals already show work."""
    resting_level: float = 0


SIGNALS = (
    Signal("engine", Role.COMPUTE, (_ratio("PROF_GR_ENGINE_ACTIVE"), _ratio("PROF_GR_ENGINE_UTIL_RATIO"))),
    Signal(
        "util", Role.COMPUTE, (_percent("DEV_GPU_UTIL"), Metric("DCGM_FI_DEV_GPU_UTIL_RATIO", 1, 1)), true_on_mig=False
    ),
    Signal("sm", Role.COMPUTE, (_ratio("PROF_SM_ACTIVE"), _ratio("PROF_SM_UTIL_RATIO")), implied_by_work=True),
    Signal("encoder", Role.VIDEO, (_percent("DEV_ENC_UTIL"),)),
    Signal("decoder", Role.VIDEO, (_percent("DEV_DEC_UTIL"),)),
    Signal("tensor", Role.VETO, (_ratio("PROF_PIPE_TENSOR_ACTIVE"),), implied_by_work=True),
    Signal("copy", Role.VETO, (_percent("DEV_MEM_COPY_UTIL"),), implied_by_work=True),
    # Memory refresh alone reads above zero on a card with no process.
    Signal("dram", Role.VETO, (_ratio("PROF_DRAM_ACTIVE"),), implied_by_work=True, resting_level=0.01),
    Signal("used", Role.MEMORY, _memory("DEV_FB_USED")),
    Signal("free", Role.MEMORY, _memory("DEV_FB_FREE")),
    Signal("total", Role.MEMORY, _memory("DEV_FB_TOTAL")),
    Signal("temperature", Role.HEALTH, _health(150, "GPU_TEMP", "GPU_TEMP_CELSIUS")),
    Signal("power", Role.HEALTH, _health(5000, "POWER_USAGE", "BOARD_POWER_WATTS")),
    Signal("limit", Role.HEALTH, _health(5000, *POWER_LIMITS)),
)


@dataclass(frozen=True)
class Dialect:
    """The part of the tables above that this store has, so that nothing absent is asked for."""

    metric_names: frozenset[str]
    label_names: frozenset[str]

    @classmethod
    def discover(cls, prometheus: Prometheus, start: float, end: float) -> "Dialect":
        dialect = cls(frozenset(prometheus.label_values("__name__", [], start, end)), frozenset())
        compute = [prometheus.select(m.name) for signal in dialect.signals(Role.COMPUTE) for m in signal.metrics]
        if not compute:
            raise NoGpuMetricsError(
                f"Prometheus at {prometheus.address} has no DCGM metrics such as DCGM_FI_DEV_GPU_UTIL, so nothing "
                "can be judged. Have it scrape dcgm-exporter (GPU operator: dcgmExporter.serviceMonitor.enabled=true)."
            )
        labels = frozenset(prometheus.label_names(compute, start, end))
        if not dialect._names_cards_now(prometheus, end):
            labels -= set(CARD_LABELS)
        return replace(dialect, label_names=labels)

    def _names_cards_now(self, prometheus: Prometheus, at: float) -> bool:
        """An exporter that has since been replaced may have had card ids where today's has none."""

        def any_with(*matchers: str) -> bool:
            selectors = (prometheus.select(metric.name, *matchers) for metric in self.metrics_of_every_gpu)
            return any(prometheus.instant(f"group({selector})", at) for selector in selectors)

        nameless = any_with(*(f'{label}=""' for label in CARD_LABELS))
        return not nameless or any(any_with(f'{label}!=""') for label in CARD_LABELS)

    def signals(self, *roles: Role) -> list[Signal]:
        present = (self.signal(signal.name) for signal in SIGNALS if signal.role in roles)
        return [signal for signal in present if signal.metrics]

    def signal(self, name: str) -> Signal:
        signal = next(signal for signal in SIGNALS if signal.name == name)
        # Some managed stores lowercase every name.
        spelt = (replace(m, name=n) for m in signal.metrics for n in (m.name, m.name.lower()))
        return replace(signal, metrics=tuple(m for m in spelt if m.name in self.metric_names))

    @staticmethod
    def usual_name(signal: str) -> str:
        return next(known.metrics[0].name for known in SIGNALS if known.name == signal)

    @property
    def metrics_of_every_gpu(self) -> list[Metric]:
        """No single signal is on every GPU: old cards lack profiling, and MIG slices lack the rest."""
        return [metric for signal in self.signals(Role.COMPUTE)[:2] for metric in signal.metrics]

    def having(self, labels: tuple[str, ...]) -> list[str]:
        return [label for label in labels if label in self.label_names]

    @property
    def holder_labels(self) -> list[tuple[str, str]]:
        pairs = [pair for pair in HOLDER_LABELS if self.label_names.issuperset(pair)]
        return [pair for n, pair in enumerate(pairs) if pair[0] not in dict(pairs[:n])]

    @property
    def naming_nobody(self) -> list[str]:
        """Matchers for the series of a GPU that no pod holds."""
        return [matches(pod, ["", EXPORTER_POD] if pod == "pod" else [""]) for _, pod in self.holder_labels]

    @property
    def names_cards(self) -> bool:
        return bool(self.having(CARD_LABELS))

    @property
    def card_labels(self) -> list[str]:
        """What selects a card's series. AKS keeps no UUID, only the node's name in `instance`."""
        return self.having(CARD_LABELS) or ["instance"]

    @property
    def device_labels(self) -> list[str]:
        return [*(self.having(CARD_LABELS) or ["instance", "gpu"]), *self.having(SLICE_LABELS)]

    def card(self, labels: Labels) -> str:
        return first(labels, tuple(self.card_labels))

    def device(self, labels: Labels) -> str:
        """One id for all series of a card or MIG slice, whoever scraped them."""
        index = "" if self.names_cards else labels.get("gpu", "")
        return f"{self.card(labels)}#{index}#{first(labels, SLICE_LABELS)}"


def card_of(device: str) -> str:
    return device.rsplit("#", 2)[0]


def is_slice(device: str) -> bool:
    return not device.endswith("#")


def holder(labels: Labels) -> tuple[str, str] | None:
    """The pod that a series names. It may be the exporter, so confirm that it holds a GPU."""
    return next(((labels[ns], labels[pod]) for ns, pod in HOLDER_LABELS if labels.get(ns) and labels.get(pod)), None)


def first(labels: Labels, names: tuple[str, ...]) -> str:
    return next((labels[name] for name in names if labels.get(name)), "")

"""The part of a cluster that one change reaches, so that Approve need not read the rest."""

from core.model.base import Frozen


class Focus(Frozen):
    namespaces: frozenset[str] = frozenset()
    pools: frozenset[str] = frozenset()
    """The pools of which every node, and every pod on those, is needed."""
    has_kubeflow: bool = False
    """Whether every namespace with a Kubeflow notebook is needed too, since one culler serves them all."""

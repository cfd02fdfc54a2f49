"""Finds the cluster and the account to list it as. It never writes to a kubeconfig."""

import os
from pathlib import Path

import yaml
from kubernetes import client, config
from urllib3.util import Retry

from core.model.errors import GpuWasteError, root_cause
from core.model.trees import text_at

INSTEAD = "or pass --kubeconfig none to use kube-state-metrics alone"
# A busy API server sheds load with 429 and a Retry-After, which urllib3 by itself would obey for up to six hours.
RETRY = Retry(5, connect=1, read=1, other=1, raise_on_status=False, retry_after_max=10)


def connect(kubeconfig: Path | None) -> client.ApiClient:
    """Connects by the file that is named, else those in KUBECONFIG, else the pod's own account, else ~/.kube/config."""
    settings = client.Configuration(retries=RETRY)
    paths = str(kubeconfig or os.environ.get("KUBECONFIG", ""))
    try:
        if not paths and "KUBERNETES_SERVICE_HOST" in os.environ:
            config.load_incluster_config(client_configuration=settings)
            settings.proxy = None  # one that is set for Slack and GitHub cannot reach it
        else:
            config.load_kube_config(paths or "~/.kube/config", _current_context(paths), settings, persist_config=False)
        return client.ApiClient(settings)
    except Exception as error:  # the loaders pass on whatever YAML, OAuth and the network raise
        missing = kubeconfig and not kubeconfig.expanduser().exists()
        cause = "no such file" if missing else root_cause(error).rstrip(".")
        named = f"The kubeconfig {kubeconfig}" if kubeconfig else "The default kubeconfig"
        raise GpuWasteError(f"{named} cannot be used ({cause}). Check --kubeconfig, {INSTEAD}.") from None


def _current_context(paths: str) -> str | None:
    """Returns the first context that some files name, as kubectl does. The client would take the last."""
    for file in filter(Path.is_file, (Path(path).expanduser() for path in paths.split(os.pathsep))):
        with file.open() as stream:  # given text, YAML's errors would quote a line, which may hold a token
            if context := text_at(yaml.safe_load(stream), "current-context"):
                return context
    return None

"""What the webhook tells someone who applies a large job to the demo's cluster, for the manual."""

from datetime import datetime

from gpuwaste.settings import Secrets, Settings
from gpuwaste.wiring import App
from sandbox import research, servers
from sandbox.apiserver import kube_apiserver

GPUS = 8
JOB = {
    "kind": "Job",
    "metadata": {"name": "sweep"},
    "spec": {"template": {"spec": {"containers": [{"resources": {"limits": {"nvidia.com/gpu": str(GPUS)}}}]}}},
}


def warnings(now: datetime) -> str:
    """Returns the webhook's warnings about the job, each as kubectl prints it."""
    with servers.prometheus() as url, kube_apiserver() as api:
        cluster = research.cluster()
        cluster.hours = 1  # the webhook reads no history
        cluster.load(url, api, int(now.timestamp()))
        admission = App(Settings(kubeconfig=api.kubeconfig), Secrets(redis_url=None), lambda: now).admission
        admission.refresh()
        verdict = admission.review({"namespace": "vision", "operation": "CREATE", "object": JOB})
    if not verdict:
        raise RuntimeError(f"The webhook let a job of {GPUS} GPUs through in silence.")
    return "\n".join(f"Warning: {warning}" for warning in verdict.warnings)

"""NVIDIA's Triton Inference Server."""

from core.sources.exporters.exporter import ModelServer

MODEL_SERVER = ModelServer(
    name="Triton",
    request_counters=("nv_inference_request_success", "nv_inference_request_failure", "nv_inference_count"),
    unanswered_counters=("nv_inference_request_failure",),
    series_labels=("model", "version", "reason"),
)

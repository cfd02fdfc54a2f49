"""NVIDIA's Triton Inference Server."""

from core.sources.exporters.exporter import Load, ModelServer

MODEL_SERVER = ModelServer(
    name="Triton",
    request_counters=("nv_inference_request_success", "nv_inference_request_failure", "nv_inference_count"),
    unanswered_counters=("nv_inference_request_failure",),
    series_labels=("model", "version", "reason"),
    # It has no gauge of running requests, but the time spent on them in a second is their mean number.
    running=Load(("nv_inference_compute_infer_duration_us",), counts_a_second=1e6),
    waiting=Load(("nv_inference_pending_request_count",)),
    model_label="model",
    load_labels=("model", "version"),
)

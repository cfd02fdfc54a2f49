"""Hugging Face's Text Generation Inference."""

from core.sources.exporters.exporter import Load, ModelServer

MODEL_SERVER = ModelServer(
    name="TGI",
    request_counters=("tgi_request_count", "tgi_request_success"),
    unanswered_counters=("tgi_request_count",),
    generated_tokens="tgi_request_generated_tokens_sum",
    series_labels=(),
    running=Load(("tgi_batch_current_size",)),
    waiting=Load(("tgi_queue_size",)),
)

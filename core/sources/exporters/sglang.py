"""The SGLang model server. It has metrics only with --enable-metrics."""

from core.sources.exporters.exporter import ModelServer

MODEL_SERVER = ModelServer(
    name="SGLang",
    request_counters=("sglang:num_requests_total", "sglang_num_requests_total"),
    generated_tokens="sglang:generation_tokens_total",
    series_labels=("model_name", "engine_type", "is_streaming"),
    probes_use_the_gpu=True,  # /health generates one token, which these counters leave out
)

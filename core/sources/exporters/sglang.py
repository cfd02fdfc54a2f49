"""The SGLang model server. It has metrics only with --enable-metrics."""

from core.sources.exporters.exporter import Load, ModelServer

MODEL_SERVER = ModelServer(
    name="SGLang",
    request_counters=("sglang:num_requests_total", "sglang_num_requests_total"),
    generated_tokens="sglang:generation_tokens_total",
    series_labels=("model_name", "engine_type", "is_streaming"),
    probes_use_the_gpu=True,  # /health generates one token, which these counters leave out
    running=Load(("sglang:num_running_reqs", "sglang_num_running_reqs")),
    waiting=Load(("sglang:num_queue_reqs", "sglang_num_queue_reqs")),
    cache_in_use=Load(("sglang:token_usage", "sglang_token_usage")),
    model_label="model_name",
    load_labels=("dp_rank", "model_name"),
)

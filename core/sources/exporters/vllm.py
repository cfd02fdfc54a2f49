"""The vLLM model server."""

from core.sources.exporters.exporter import Load, ModelServer

MODEL_SERVER = ModelServer(
    name="vLLM",
    request_counters=("vllm:request_success_total", "vllm_request_success_total"),
    generated_tokens="vllm:generation_tokens_total",
    series_labels=("engine", "model_name", "finished_reason"),
    running=Load(("vllm:num_requests_running", "vllm_num_requests_running")),
    waiting=Load(("vllm:num_requests_waiting", "vllm_num_requests_waiting")),
    cache_in_use=Load(("vllm:kv_cache_usage_perc", "vllm_kv_cache_usage_perc", "vllm:gpu_cache_usage_perc")),
    model_label="model_name",
    load_labels=("engine", "model_name"),
)

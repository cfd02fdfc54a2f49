"""The vLLM model server."""

from core.sources.exporters.exporter import ModelServer

MODEL_SERVER = ModelServer(
    name="vLLM",
    request_counters=("vllm:request_success_total", "vllm_request_success_total"),
    generated_tokens="vllm:generation_tokens_total",
    series_labels=("engine", "model_name", "finished_reason"),
)

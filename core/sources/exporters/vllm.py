"""The vLLM model server."""

from core.sources.exporters.exporter import ModelServer

MODEL_SERVER = ModelServer(
    name="vLLM",
    generated_tokens="vllm:generation_tokens_total",
    series_labels=("engine", "model_name"),
)

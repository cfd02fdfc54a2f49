"""GET /predict, and the forecast's metrics. The JSON's fields are public, and are only ever added to."""

import asyncio
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from http import HTTPStatus

from aiohttp import web
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from core.model.errors import GpuWasteError, UnavailableError
from core.service.clicks.questions import WaitQuestion, checked
from core.service.waits.forecasts import Forecasts, why_off


def predict_route(forecasts: Forecasts) -> web.RouteDef:
    async def answer(request: web.Request) -> web.Response:
        status, content = await asyncio.to_thread(predict, forecasts, dict(request.query))
        return web.json_response(content, status=status)

    return web.get("/predict", answer)


def predict(forecasts: Forecasts, query: Mapping[str, str]) -> tuple[HTTPStatus, object]:
    """Returns the status and the JSON that answer how long a job of this `gpu_type` and `gpu_count` would wait."""
    if why := why_off(forecasts.settings):
        return HTTPStatus.NOT_IMPLEMENTED, {"error": why}
    try:
        asked = checked(WaitQuestion, query, "It takes gpu_type and gpu_count.")
        answer = forecasts.answer(asked.gpu_count, asked.gpu_type)
    except UnavailableError as error:
        return HTTPStatus.SERVICE_UNAVAILABLE, {"error": str(error)}
    except GpuWasteError as error:
        return HTTPStatus.BAD_REQUEST, {"error": str(error)}
    figures = answer.forecast.model_dump()
    return HTTPStatus.OK, {
        "gpu_type": answer.gpu_type,
        "gpu_count": answer.gpus,
        "wait_probability": figures.pop("probability"),
        **figures,
        "room": answer.room,
        "recommendation": answer.recommendation,
        "summary": " ".join([f"{answer.headline}.", *answer.trust]),
    }


@dataclass(frozen=True, eq=False)
class CalibrationGauges(Collector):
    """Metrics of how well the forecast has matched the latest jobs' real waits."""

    forecasts: Forecasts

    def collect(self) -> Iterator[GaugeMetricFamily]:
        if lately := self.forecasts.calibration:
            budget = self.forecasts.settings.wait_ece_budget
            yield GaugeMetricFamily("gpuwaste_wait_ece_budget", "The error above which it is recalibrated", budget)
            yield GaugeMetricFamily("gpuwaste_wait_ece_jobs", "The latest jobs that the error is over", lately.jobs)
            if lately.ece is not None:
                yield GaugeMetricFamily("gpuwaste_wait_ece", "The forecast's expected calibration error", lately.ece)

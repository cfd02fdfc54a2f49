"""POST /validate, where the API server sends AdmissionReviews. No answer has a patch, so nothing is ever changed."""

import asyncio
import json
from collections.abc import Callable
from http import HTTPStatus
from typing import Any

from aiohttp import web

from core.model.trees import mapping_at, text_at
from core.waits.admission.policy import AdmissionVerdict

Reviewer = Callable[[dict[str, Any]], AdmissionVerdict | None]
"""Judges an AdmissionReview's request. With None, the object is admitted without a word."""


def review_route(reviewer: Reviewer) -> web.RouteDef:
    """Returns the route that has each AdmissionReview judged, and answers it."""

    async def answer(http_request: web.Request) -> web.Response:
        request = await asyncio.to_thread(_request_in, await http_request.read())
        if not request:
            return web.Response(status=400, text="Send an AdmissionReview in JSON, with a request and its uid.\n")
        verdict = await asyncio.to_thread(reviewer, request)
        return web.json_response(_review_answer(request["uid"], verdict))

    return web.post("/validate", answer)


def _request_in(body: bytes) -> dict[str, Any] | None:
    """Returns the request of an AdmissionReview, or None if the body is not one."""
    try:
        request = mapping_at(json.loads(body), "request")
    except (ValueError, RecursionError):
        return None
    return request if text_at(request, "uid") else None


def _review_answer(uid: str, verdict: AdmissionVerdict | None) -> dict[str, Any]:
    """Returns the AdmissionReview that denies a request, or admits it with any warnings."""
    response: dict[str, Any] = {"uid": uid, "allowed": True}
    if verdict and verdict.is_denied:
        response["allowed"] = False
        response["status"] = {"code": HTTPStatus.FORBIDDEN, "reason": "Forbidden", "message": verdict.denial}
    elif verdict:
        response["warnings"] = verdict.warnings
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}

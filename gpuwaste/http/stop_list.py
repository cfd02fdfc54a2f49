"""The route on which a hub's culler asks what it may stop. Its JSON is public, and is only ever added to."""

import asyncio
from http import HTTPStatus

import structlog
from aiohttp import web

from core.model.cluster.notebooks import STOP_LIST_PATH
from core.model.errors import GpuWasteError
from core.service.notebooks.stop_list import GOOD_FOR_SECONDS, StopList
from core.sources.objects.callers import Callers, UnknownCallerError

log = structlog.get_logger()


def stop_list_route(callers: Callers, stop_list: StopList) -> web.RouteDef:
    async def answer(request: web.Request) -> web.Response:
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        status, content = await asyncio.to_thread(list_for_caller, callers, stop_list, token)
        return web.json_response(content, status=status, headers={"Cache-Control": "no-store"})

    return web.get(STOP_LIST_PATH, answer, allow_head=False)


def list_for_caller(callers: Callers, stop_list: StopList, token: str) -> tuple[HTTPStatus, object]:
    """Returns the status and the JSON for a token's holder, who learns only of their own hub's notebooks."""
    try:
        notebooks = stop_list.for_hub(callers.namespace_of(token))
    except UnknownCallerError as error:
        return HTTPStatus.UNAUTHORIZED, {"error": str(error)}
    except GpuWasteError as error:
        log.warning("a hub was given no list, so it stops nothing", cause=str(error))
        return HTTPStatus.SERVICE_UNAVAILABLE, {"error": "There is no list just now. gpuwaste's log says why."}
    return HTTPStatus.OK, {"good_for_seconds": GOOD_FOR_SECONDS, "notebooks": [one.model_dump() for one in notebooks]}

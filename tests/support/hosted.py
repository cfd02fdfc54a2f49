"""Gateways that refuse, or quietly cut short, what Google's and Azure's stores and Thanos do."""

import re
from contextlib import contextmanager
from urllib.parse import parse_qs, urlsplit

from core.model.base import DAY, HOUR
from sandbox import servers
from sandbox.loopback import Response, json_response, serving

TEXT = re.compile(r'"([^"\\]|\\.)*"|`[^`]*`')
WITHOUT_ONE_NAME = re.compile(r"(?<![\w:])\{|__name__\s*(=~|!~|!=)")


def names_each_metric(query):
    return not WITHOUT_ONE_NAME.search(TEXT.sub('""', query))


def refusal(status, why):
    return json_response({"status": "error", "error": why}, status)


def exact_names_only(endpoint, asked):
    """It has a whole index, and refuses nothing but a selector without one exact metric name."""
    if not all(map(names_each_metric, asked.get("query", []) + asked.get("match[]", []))):
        return refusal(400, "=~ is an unsupported matchtype for the __name__ label")
    return None


def google(endpoint, asked):
    if refused := exact_names_only(endpoint, asked):
        return refused
    if endpoint.startswith("label/") and endpoint != "label/__name__/values":
        return refusal(400, "labels other than __name__ are not supported")
    return None


def azure(endpoint, asked):
    if not all(map(names_each_metric, asked.get("query", []) + asked.get("match[]", []))):
        return refusal(400, "a query must be scoped to one metric")
    if endpoint in ("labels", "label/__name__/values"):
        asked.clear()
    elif endpoint.startswith("label/"):
        return refusal(501, "not implemented")
    elif endpoint == "series":
        if any(re.search("=~|!~", TEXT.sub("", selector)) for selector in asked["match[]"]):
            return refusal(400, "regular expressions are not supported")
        asked["start"] = [max(float(asked["start"][0]), float(asked["end"][0]) - 12 * HOUR)]
    else:
        seconds = max(map(int, re.findall(r"\[(\d+)s", asked["query"][0])), default=0)
        if endpoint == "query_range":
            seconds += float(asked["end"][0]) - float(asked["start"][0])
        if seconds > 32 * DAY:
            return refusal(400, "the time range is over 32 days")
    return None


def thanos(raw_since):
    """It downsamples unless told not to, and its raw samples start at a time."""

    def rule(endpoint, asked):
        if endpoint == "query_range" and asked.get("max_source_resolution") == ["0s"]:
            start, end, step = (float(asked[name][0].rstrip("s")) for name in ("start", "end", "step"))
            while start < raw_since:
                start += step
            if start > end:
                return json_response({"status": "success", "data": {"result": []}})
            asked["start"] = [start]
        return None

    return rule


@contextmanager
def hosted(upstream, rule):
    """Yield its address, and each endpoint that was asked with the status. A rule answers, or changes the request."""
    log = []

    def answer(request):
        endpoint = request.path.removeprefix("/api/v1/")
        asked = parse_qs(urlsplit(request.target).query)
        response = rule(endpoint, asked)
        if response is None:
            with servers.local_session() as session:
                reply = session.get(upstream + request.path, params=asked)
            response = Response(reply.content, reply.status_code, "application/json")
        log.append((endpoint, response.status))
        return response

    with serving(answer) as url:
        yield url, log

"""Checks what is sent to the local GitHub and Slack against what the real ones publish.

The stand-ins agree with the product by construction, and these descriptions do not.
"""

import json
import re
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec

import pytest

from sandbox import published
from sandbox.github import LocalGitHub
from sandbox.slack.api import WebApi, _arguments

IS_AT_HAND = bool(published.GITHUB.exists() and published.SLACK.exists() and find_spec("jsonschema"))
# A download link that GitHub hands out, and the API that OpenAPI does not describe.
NOT_REST = ("/archives/", "/graphql")


def errors(value, schema):
    from jsonschema import Draft7Validator
    from jsonschema.exceptions import best_match

    error = best_match(Draft7Validator(schema).iter_errors(value))
    return [f"{error.json_path}: {error.message[:300]}"] if error else []


def as_json_schema(part):
    if part.get("nullable") is True and "type" in part:
        part["type"] = [part["type"], "null"]
    return part


@cache
def github():
    """Returns the description, and each path's pattern, the most literal first."""
    description = json.loads(published.GITHUB.read_bytes(), object_hook=as_json_schema)
    patterns = {}
    for path in sorted(description["paths"], key=lambda path: -len(re.sub(r"\{.*?\}", "", path))):
        with_slashes = re.sub(r"\{(ref|path|branch)\}", ".+", path)
        patterns[path] = re.compile(re.sub(r"\{.*?\}", "[^/]+", with_slashes))
    return description, patterns


def github_problems(method, path, query, body):
    description, patterns = github()
    components = description["components"]
    known = [description["paths"][one] for one, pattern in patterns.items() if pattern.fullmatch(path)]
    operation = next((one[method.lower()] for one in known if method.lower() in one), None)
    if not operation:
        return ["GitHub describes no such request"]

    found, schemas = [], {}
    for parameter in operation.get("parameters", ()):
        parameter = components["parameters"][parameter["$ref"].split("/")[-1]] if "$ref" in parameter else parameter
        if parameter["in"] == "query":
            schemas[parameter["name"]] = parameter["schema"]
    for name, text in query.items():
        if name not in schemas:
            found.append(f"it takes no parameter {name}")
        else:
            is_number = schemas[name].get("type") == "integer" and text.isdigit()
            found += errors(int(text) if is_number else text, schemas[name] | {"components": components})

    taken = operation.get("requestBody")
    if taken and (body or taken.get("required")):
        schema = taken["content"]["application/json"]["schema"]
        # GitHub ignores a field that it does not know, so a misspelt one would fail in silence.
        strict = {"additionalProperties": False} if "properties" in schema else {}
        found += errors(json.loads(body or "null"), schema | strict | {"components": components})
    elif body:
        found.append("it takes no body")
    return found


@cache
def slack():
    """Returns the schema of each type of block."""
    definitions = json.loads(published.SLACK.read_bytes())["definitions"]
    schemas = {}
    for reference in definitions["KnownBlock"]["anyOf"]:
        schema = definitions[reference["$ref"].split("/")[-1]]
        for variant in schema.get("anyOf", [schema]):
            kind = variant.get("properties", {}).get("type", {}).get("const")
            schemas[kind] = schema | {"definitions": definitions}
    return schemas


def shape(value):
    """Drops the words from a block. Thousands are sent, in few shapes."""
    if isinstance(value, dict):
        free = ("text", "block_id", "value", "label")
        return {key: "" if key in free and isinstance(one, str) else shape(one) for key, one in value.items()}
    if isinstance(value, list):
        return [shape(one) for one in value]
    return value


@cache
def shape_problems(shaped):
    block = json.loads(shaped)
    return errors(block, slack()[block["type"]]) if block["type"] in slack() else ["Slack has no such block"]


def slack_problems(blocks):
    return [f"{block['type']}: {problem}" for block in blocks for problem in shape_problems(json.dumps(shape(block)))]


def blocks_in(arguments):
    def parsed(value):
        return json.loads(value) if isinstance(value, str) else value

    return [*parsed(arguments.get("blocks") or []), *parsed(arguments.get("view") or {}).get("blocks", ())]


@contextmanager
def watching():
    """Gives a list to which each problem is added, of any request that a stand-in gets."""
    found = []

    def watch(owner, name, problems_of):
        original = getattr(owner, name)

        def watched(self, *arguments):
            found.extend(problems_of(self, *arguments))
            return original(self, *arguments)

        patch.setattr(owner, name, watched)

    def of_github(server, request):
        path = request.path.removeprefix(server._prefix)
        if path.startswith(NOT_REST) or path.endswith(NOT_REST):
            return []
        problems = github_problems(request.method, path, request.query, request.body)
        return [f"{request.method} {path}: {problem}" for problem in problems]

    with pytest.MonkeyPatch.context() as patch:
        if IS_AT_HAND:
            watch(LocalGitHub, "_answer", of_github)
            watch(WebApi, "_call", lambda _, method, request: slack_problems(blocks_in(_arguments(request))))
            watch(WebApi, "respond", lambda _, interaction, arguments: slack_problems(blocks_in(arguments)))
        yield found

"""The one way to the Kubernetes API. It can only list, so nothing here can change a cluster."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import urllib3
import yaml
from kubernetes import client, config

from core.model.errors import GpuWasteError, UnavailableError, root_cause

Json = dict[str, Any]

PAGE = 500
TIMEOUT = (5, 60)
METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
INSTEAD = "or pass --kubeconfig none to use kube-state-metrics alone"


class ForbiddenError(GpuWasteError):
    """The account may not list this resource."""

    def __init__(self, server: str, resource: str) -> None:
        super().__init__(f"{server} forbids listing {resource}. Grant list on them, {INSTEAD}.")
        self.resource = resource


class ApiServer:
    def __init__(self, kubeconfig: Path | None) -> None:
        """With no file named: the pod's own service account, or else kubectl's current context."""
        settings = client.Configuration()
        settings.retries = 1
        try:
            if kubeconfig is None and "KUBERNETES_SERVICE_HOST" in os.environ:
                config.load_incluster_config(client_configuration=settings)
                settings.proxy = None  # one that is set for Slack and GitHub cannot reach it
            else:
                path = kubeconfig and str(kubeconfig.expanduser())
                config.load_kube_config(path, client_configuration=settings, persist_config=False)
        except (config.ConfigException, yaml.YAMLError, OSError, ValueError, TypeError, AttributeError) as error:
            missing = kubeconfig and not kubeconfig.expanduser().exists()
            cause = "no such file" if missing else root_cause(error).rstrip(".")
            named = f"The kubeconfig {kubeconfig}" if kubeconfig else "The default kubeconfig"
            raise GpuWasteError(f"{named} cannot be used ({cause}). Check --kubeconfig, {INSTEAD}.") from None
        self._client = client.ApiClient(settings)
        self.address = settings.host

    def list(self, path: str, *, metadata_only: bool = False, fields: str = "") -> Iterator[Json]:
        """Every object of a resource in all namespaces, a page at a time; none if it is not served."""
        query = {"limit": PAGE, "fieldSelector": fields}
        while page := self._get(path, query, METADATA_ONLY if metadata_only else "application/json"):
            yield from page.get("items") or ()
            if not (token := page["metadata"].get("continue")):
                return
            query["continue"] = token

    def path_of(self, api_version: str, kind: str) -> str | None:
        root = f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"
        resources = (self._get(root) or {}).get("resources", ())
        return next((f"{root}/{r['name']}" for r in resources if r["kind"] == kind and "/" not in r["name"]), None)

    def preferred_versions(self) -> dict[str, str]:
        groups = (self._get("/apis") or {}).get("groups", ())
        return {group["name"]: group["preferredVersion"]["groupVersion"] for group in groups}

    def serves(self, path: str) -> bool:
        return self._get(path, {"limit": 1}, METADATA_ONLY) is not None

    def require(self, path: str) -> None:
        if not self.serves(path):
            raise GpuWasteError(f"{self.address} does not answer like a Kubernetes API. Check --kubeconfig, {INSTEAD}.")

    def _get(self, path: str, query: Json | None = None, accept: str = "application/json") -> Json | None:
        # Plain JSON: building the client's model objects takes many times as long as the request.
        method, url, headers, _, _ = self._client.param_serialize(
            "GET",
            path,
            query_params=list((query or {}).items()),
            header_params={"Accept": accept},
            auth_settings=["BearerToken"],
        )
        try:
            response = self._client.call_api(method, url, headers, _request_timeout=TIMEOUT)
            body = response.read()
        except (urllib3.exceptions.HTTPError, client.ApiException, OSError) as error:
            raise UnavailableError(
                f"Cannot reach the Kubernetes API at {self.address} ({root_cause(error)}). "
                f"Check --kubeconfig, {INSTEAD}."
            ) from None
        if response.status == 200 and response.getheader("Content-Type", "").startswith("application/json"):
            return dict(json.loads(body))
        if response.status in (200, 404):
            return None
        raise self._refusal(response.status, path)

    def _refusal(self, status: int, path: str) -> GpuWasteError:
        server = f"The Kubernetes API at {self.address}"
        if status == 401:
            return GpuWasteError(f"{server} refused the credentials. Log in again or check --kubeconfig, {INSTEAD}.")
        if status == 403:
            return ForbiddenError(server, path.rpartition("/")[2])
        return UnavailableError(f"{server} answered {status} for {path}. Check that it is healthy, and scan again.")

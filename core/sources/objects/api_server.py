"""The one client of the Kubernetes API. It can only list, so nothing here can change a cluster."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

import urllib3
from kubernetes import client, config

from core.model.errors import GpuWasteError, UnavailableError, root_cause
from core.model.trees import list_at, text_at
from core.sources.objects.credentials import INSTEAD, connect
from core.sources.objects.types import Json
from core.sources.store.deadline import at_the_deadline, within

PAGE = 500
KEYS_PATH = "/openid/v1/jwks"
TIMEOUT = (5, 60)
# For one page as a whole.
PAGE_SECONDS = 90.0
# The core group and those with no domain, such as apps and policy. Every cluster has all of their resources.
BUILT_IN = re.compile(r"/api/|/apis/[a-z]+/")
METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"


class ForbiddenError(GpuWasteError):
    """The account may not list this resource."""

    def __init__(self, server: str, resource: str) -> None:
        super().__init__(f"{server} forbids listing {resource}. Grant list on them, {INSTEAD}.")
        self.resource = resource


class ObjectLister(Protocol):
    """What the readers of objects need of an API server."""

    def list(self, path: str, *, metadata_only: bool = False, fields: str = "") -> Iterator[Json]: ...

    def path_of(self, api_version: str, kind: str) -> str | None: ...

    def preferred_versions(self) -> dict[str, str]: ...


class ApiServer:
    """Lists a cluster's objects as plain JSON."""

    def __init__(self, kubeconfig: Path | None) -> None:
        self._kubeconfig = kubeconfig
        self._client = connect(kubeconfig)
        self.address = self._client.configuration.host

    def list(self, path: str, *, metadata_only: bool = False, fields: str = "") -> Iterator[Json]:
        """Yields every object of a resource in all namespaces, a page at a time.

        An add-on's resource that is not served has none.
        """
        query = {"limit": PAGE, "fieldSelector": fields}
        accept = METADATA_ONLY if metadata_only else "application/json"
        while (page := self._get(path, query, accept)) is not None:
            token = text_at(page, "metadata", "continue")
            if page["kind"] == "Status" and not token:  # a failure that a proxy has sent as a success
                raise self._refusal(200, path)
            yield from page.get("items") or ()
            if not token:
                return
            query["continue"] = token
        went_away_between_pages = "continue" in query
        if went_away_between_pages or BUILT_IN.match(path):
            raise self._refusal(404, path)

    def path_of(self, api_version: str, kind: str) -> str | None:
        """Returns the path that lists a kind, or None if it is not served.

        An owner reference keeps the version that it was written with. If that is served no more, the preferred one is
        tried.
        """
        if path := self._path_in(api_version, kind):
            return path
        preferred = self.preferred_versions().get(api_version.rpartition("/")[0])
        return self._path_in(preferred, kind) if preferred and preferred != api_version else None

    def preferred_versions(self) -> dict[str, str]:
        """Returns the version that the server prefers for each API group, such as "apps/v1" for "apps"."""
        groups = list_at(self._get("/apis"), "groups")
        if not groups:
            raise self._not_kubernetes()
        return {group["name"]: text_at(group, "preferredVersion", "groupVersion") for group in groups}

    def signing_keys(self) -> Json:
        """Returns the public keys of the service accounts' tokens. By default, any service account may read them."""
        status, body = self._send(KEYS_PATH, {}, "*/*")
        if status == 401 and self._log_in_again():
            status, body = self._send(KEYS_PATH, {}, "*/*")
        if status != 200 or not isinstance(body, dict):
            raise UnavailableError(
                f"The Kubernetes API at {self.address} answered {status} for {KEYS_PATH}, so no hub can be recognised. "
                "That needs an https issuer and the role system:service-account-issuer-discovery, or culler_keys_file."
            )
        return body

    def serves(self, path: str) -> bool:
        """Whether a resource exists. Raises ForbiddenError if it may not be listed."""
        return self._get(path, {"limit": 1}, METADATA_ONLY) is not None

    def require(self, path: str) -> None:
        """Raises unless a resource that every cluster has can be listed."""
        if not self.serves(path):
            raise self._not_kubernetes()

    def _path_in(self, api_version: str, kind: str) -> str | None:
        root = f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"
        for resource in list_at(self._get(root), "resources"):
            is_subresource = "/" in resource["name"]
            if resource["kind"] == kind and not is_subresource:
                return f"{root}/{resource['name']}"
        return None

    def _get(self, path: str, query: Json | None = None, accept: str = "application/json") -> Json | None:
        """Returns an answer's body, or None if the path is not served.

        Any other failure raises, since taking it for "there are none" could hide a disruption budget or a keep
        annotation.
        """
        status, body = self._send(path, query or {}, accept)
        if status == 401 and self._log_in_again():
            status, body = self._send(path, query or {}, accept)
        # A page's token lasts some five minutes. The refusal brings one that goes on from the same object.
        if status == 200 or (status == 410 and text_at(body, "metadata", "continue")):
            if not (isinstance(body, dict) and "kind" in body):
                raise self._not_kubernetes()
            return body
        if status == 404:
            return None
        raise self._refusal(status, path)

    def _send(self, path: str, query: Json, accept: str) -> tuple[int, object]:
        """Makes one request, and returns its status and its JSON, which is None if the body is not JSON."""
        try:
            # This is also where the client renews a token.
            method, url, headers, _, _ = self._client.param_serialize(
                "GET",
                path,
                query_params=list(query.items()),
                header_params={"Accept": accept},
                auth_settings=["BearerToken"],
            )
            headers = {name: value.strip() for name, value in headers.items()}  # a token file ends in a line break
            server = f"The Kubernetes API at {self.address}"
            status, body = within(PAGE_SECONDS, server, lambda: self._exchange(method, url, headers))
        except (urllib3.exceptions.HTTPError, client.ApiException, config.ConfigException, OSError) as error:
            raise UnavailableError(
                f"Cannot reach the Kubernetes API at {self.address} ({root_cause(error)}). "
                f"Check --kubeconfig, {INSTEAD}."
            ) from None
        except ValueError:  # a token that no header can carry, and that the error would quote
            raise self._refusal(401, path) from None
        try:
            # Plain JSON: building the client's model objects takes many times as long as the request.
            return status, json.loads(body)
        except ValueError:
            return status, None

    def _exchange(self, method: str, url: str, headers: dict[str, str]) -> tuple[int, bytes]:
        response = self._client.call_api(method, url, headers, _request_timeout=TIMEOUT)
        at_the_deadline(response.response.shutdown)
        return response.status, response.read()

    def _log_in_again(self) -> bool:
        """Reads the credentials afresh, and returns whether they are still for the same cluster.

        The client never renews a token file, an OIDC token or a plugin's certificate, and a bot outlives them all.
        """
        fresh = connect(self._kubeconfig)
        if fresh.configuration.host != self.address:  # someone has since switched to another cluster's context
            return False
        self._client = fresh
        return True

    def _not_kubernetes(self) -> GpuWasteError:
        return GpuWasteError(f"{self.address} does not answer like a Kubernetes API. Check --kubeconfig, {INSTEAD}.")

    def _refusal(self, status: int, path: str) -> GpuWasteError:
        server = f"The Kubernetes API at {self.address}"
        if status == 401:
            return GpuWasteError(f"{server} refused the credentials. Log in again or check --kubeconfig, {INSTEAD}.")
        if status == 403:
            return ForbiddenError(server, path.rpartition("/")[2])
        return UnavailableError(f"{server} answered {status} for {path}. Check that it is healthy, and scan again.")

"""A real kube-apiserver over etcd. With no kubelet or controller, objects stay as they are written."""

import json
import secrets
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from sandbox.servers import ServerError, answers, free_port, local_session, running, scratch_folder

Object = dict[str, Any]

RBAC = "rbac.authorization.k8s.io"
SETTLE_SECONDS = 30  # new kinds and new rights take effect a moment after they are stored


class ApiServer:
    """A client of the running API server: it writes objects as an administrator, and hands out weaker kubeconfigs."""

    def __init__(self, url: str, etcd_url: str, folder: Path) -> None:
        self.url = url
        self.etcd_url = etcd_url
        self._folder = folder
        self._certificate = str(folder / "certs" / "apiserver.crt")
        self._tokens = {user: secrets.token_hex(16) for user in ("admin", "reader", "powerless")}
        self._collections: dict[tuple[str, str], Object] = {}
        self._http = local_session()
        self._http.verify = self._certificate
        self._http.headers["Authorization"] = f"Bearer {self._tokens['admin']}"
        self.admin_kubeconfig = self.kubeconfig_for(self._tokens["admin"])
        # May get, list and watch every kind that the server has, except Secrets.
        self.kubeconfig = self.kubeconfig_for(self._tokens["reader"])
        # Is recognised, and allowed nothing.
        self.powerless_kubeconfig = self.kubeconfig_for(self._tokens["powerless"])

    def tls_context(self) -> ssl.SSLContext:
        """Returns a context with which another local server can present this one's certificate."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self._certificate, self._folder / "certs" / "apiserver.key")
        return context

    def kubeconfig_for(self, token: str) -> Path:
        """Writes a kubeconfig that presents this token, whether or not the server knows it, and returns its path."""
        server = {"server": self.url, "certificate-authority": self._certificate}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": server}],
            "users": [{"name": "sandbox", "user": {"token": token}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
            "current-context": "sandbox",
        }
        path = self._folder / f"kubeconfig-{secrets.token_hex(4)}"
        path.write_text(json.dumps(config))
        return path

    def token_of(self, namespace: str, service_account: str, *audiences: str) -> str:
        """Returns a newly issued token for the service account. With no audience, it is for the API server."""
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{service_account}/token"
        return str(self._call("POST", path, {"spec": {"audiences": audiences}})["status"]["token"])

    def delete_pod(self, namespace: str, name: str) -> None:
        """Removes a pod at once, since there is no kubelet to finish that."""
        self._call("DELETE", f"/api/v1/namespaces/{namespace}/pods/{name}?gracePeriodSeconds=0")

    def create(self, obj: Object) -> Object:
        """Stores the object, with its status if it has one, and returns it as stored."""
        stored = self._call("POST", self._collection_path(obj), obj)
        return self._set_status(stored, obj.get("status"))

    def patch(self, obj_ref: Object, merge_patch: Object) -> Object:
        """Merges a change into the object with `obj_ref`'s apiVersion, kind and metadata, and returns the result."""
        stored = self._call("PATCH", self._path(obj_ref), merge_patch)
        return self._set_status(stored, merge_patch.get("status"))

    def dry_run(self, obj: Object) -> None:
        """Checks the object without storing it. Raises ServerError if it is invalid or has an unknown field."""
        self._call("POST", f"{self._collection_path(obj)}?dryRun=All&fieldValidation=Strict", obj)

    def install(self, definition: Object) -> None:
        """Creates a CustomResourceDefinition, waits until its kind is served, and lets the reader read that kind."""
        spec = self.create(definition)["spec"]
        version = next(one["name"] for one in spec["versions"] if one["served"])
        kind = spec["names"]["kind"]
        self._collections.pop((f"{spec['group']}/{version}", kind), None)
        _wait_for(f"{kind} to be served", lambda: self._discover(f"{spec['group']}/{version}", kind))
        self._backdate(definition)
        self.allow("reader", spec["group"], [spec["names"]["plural"]])

    def groups(self) -> set[str]:
        """Returns the names of the API groups that the server has, other than the core group."""
        return {group["name"] for group in self._call("GET", "/apis")["groups"]}

    def items(self, path: str) -> list[Object]:
        """Returns the objects that the server lists at this URL path."""
        return list(self._call("GET", path)["items"])

    def get(self, obj_ref: Object) -> Object:
        """Returns the object with `obj_ref`'s apiVersion, kind and metadata, as it is stored now."""
        return self._call("GET", self._path(obj_ref))

    def exists(self, obj_ref: Object) -> bool:
        return self._has(self._path(obj_ref))

    def define(self, group: str, version: str, kind: str) -> None:
        """Makes the server serve a namespaced kind that takes any fields. Defining it again changes nothing."""
        plural = _plural(kind)
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        definition = {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{plural}.{group}"},
            "spec": {
                "group": group,
                "names": {"kind": kind, "plural": plural},
                "scope": "Namespaced",
                "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
            },
        }
        if not self.exists(definition):
            self.install(definition)

    def close(self) -> None:
        self._http.close()

    def _backdate(self, definition: Object) -> None:
        """Makes a CustomResourceDefinition look long established, so that its objects are created without delay.

        For a kind's first five seconds, the server holds each create for two seconds, in case it has peers.
        """
        stored = self.get(definition)
        conditions = [one | {"lastTransitionTime": "2020-01-01T00:00:00Z"} for one in stored["status"]["conditions"]]
        self._set_status(stored, {"conditions": conditions})

    def _token_table(self) -> str:
        """Returns the text of the server's --token-auth-file, with one line for each user."""
        groups = {"admin": ",system:masters"}
        return "".join(f"{key},{user},{user}{groups.get(user, '')}\n" for user, key in self._tokens.items())

    def _let_reader_see_built_in_kinds(self) -> None:
        # RBAC cannot say "all but Secrets", so the core group's other kinds are spelled out.
        names = [resource["name"] for resource in self._call("GET", "/api/v1")["resources"]]
        self.allow("reader", "", [name for name in names if name != "secrets" and "/" not in name])
        self._let_see("reader", "built-in", sorted(self.groups()), ["*"])

    def allow(self, user: str, group: str, resources: list[str]) -> None:
        """Lets the user, "reader" or "powerless", also get, list and watch these resources."""
        self._let_see(user, secrets.token_hex(4), [group], resources)

    def _let_see(self, user: str, what: str, groups: list[str], resources: list[str]) -> None:
        """Binds the user to a new read-only ClusterRole named after `what`, and waits until it takes effect."""
        name = f"read-{what}"
        head = {"apiVersion": f"{RBAC}/v1", "metadata": {"name": name}}
        rule = {"apiGroups": groups, "resources": resources, "verbs": ["get", "list", "watch"]}
        role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": name}
        reader = {"apiGroup": RBAC, "kind": "User", "name": user}
        self.create({**head, "kind": "ClusterRole", "rules": [rule]})
        self.create({**head, "kind": "ClusterRoleBinding", "roleRef": role, "subjects": [reader]})
        _wait_for(f"the role {name}", lambda: self.may_list(user, groups[0], resources[0]))

    def may_list(self, user: str, group: str, resource: str) -> bool:
        asked = {"verb": "list", "group": group, "resource": resource}
        review = {"spec": {"user": user, "resourceAttributes": asked}}
        answer = self._call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)
        return bool(answer["status"]["allowed"])

    def _set_status(self, stored: Object, status: Object | None) -> Object:
        """Writes the status of a stored object, and returns the object as it then is.

        Most kinds ignore a status sent with the object, and take it only at a path of its own.
        """
        if not status or not self._collections[stored["apiVersion"], stored["kind"]]["has_status"]:
            return stored
        return self._call("PATCH", f"{self._path(stored)}/status", {"status": status})

    def _path(self, obj: Object) -> str:
        return f"{self._collection_path(obj)}/{obj['metadata']['name']}"

    def _collection_path(self, obj: Object) -> str:
        version = obj["apiVersion"]
        kind = obj["kind"]
        if (version, kind) not in self._collections and not self._discover(version, kind):
            raise ServerError(f"kube-apiserver has no {kind} in {version}: define it first")
        collection = self._collections[version, kind]
        namespace = obj["metadata"].get("namespace", "default")
        scope = f"/namespaces/{namespace}" if collection["namespaced"] else ""
        return f"{_root(version)}{scope}/{collection['name']}"

    def _discover(self, version: str, kind: str) -> bool:
        """Learns where the kinds of an API version live, and returns whether `kind` is among them."""
        resources = self._call("GET", _root(version))["resources"] if self._has(_root(version)) else []
        names = {resource["name"] for resource in resources}
        for resource in resources:
            if "/" not in resource["name"]:
                has_status = f"{resource['name']}/status" in names
                self._collections[version, resource["kind"]] = resource | {"has_status": has_status}
        return (version, kind) in self._collections

    def _has(self, path: str) -> bool:
        return self._http.get(self.url + path, timeout=60).ok

    def _call(self, method: str, path: str, body: Object | None = None) -> Object:
        headers = {"Content-Type": "application/merge-patch+json"} if method == "PATCH" else {}
        reply = self._http.request(method, self.url + path, json=body, headers=headers, timeout=60)
        if not reply.ok:
            raise ServerError(f"kube-apiserver refused {method} {path}: {reply.text}")
        answer: Object = reply.json()
        return answer


def _root(version: str) -> str:
    return f"/apis/{version}" if "/" in version else f"/api/{version}"


def _plural(kind: str) -> str:
    word = kind.lower()
    if word.endswith("y") and word[-2:-1] not in "aeiou":
        return f"{word[:-1]}ies"
    return f"{word}es" if word.endswith("s") else f"{word}s"


def _wait_for(what: str, holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + SETTLE_SECONDS
    while not holds():
        if time.monotonic() > deadline:
            raise ServerError(f"kube-apiserver: gave up waiting for {what}")
        time.sleep(0.01)


def _signing_key() -> bytes:
    return ec.generate_private_key(ec.SECP256R1()).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    )


@contextmanager
def _etcd(folder: Path) -> Iterator[str]:
    url = f"http://127.0.0.1:{free_port()}"
    flags = [
        "--data-dir=etcd",
        "--unsafe-no-fsync",
        f"--listen-client-urls={url}",
        f"--advertise-client-urls={url}",
        f"--listen-peer-urls=http://127.0.0.1:{free_port()}",
    ]
    with running("etcd", flags, folder, lambda: answers(f"{url}/health")):
        yield url


def _flags(etcd_url: str, port: int) -> list[str]:
    return [
        f"--etcd-servers={etcd_url}",
        f"--secure-port={port}",
        "--bind-address=127.0.0.1",
        "--cert-dir=certs",
        "--authorization-mode=RBAC",
        "--token-auth-file=tokens.csv",
        # A loopback address is accepted only if it is not published as the cluster's endpoint.
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        # These two rely on controllers, which are not running.
        "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
        # A list is then never stale, and a new kind can be listed at once.
        "--watch-cache=false",
        "--enable-priority-and-fairness=false",
        # For service accounts' tokens.
        "--service-account-issuer=https://sandbox.invalid",  # without https, it does not publish its keys
        "--service-account-key-file=signing.pem",
        "--service-account-signing-key-file=signing.pem",
        "--service-cluster-ip-range=10.96.0.0/24",
    ]


@contextmanager
def kube_apiserver() -> Iterator[ApiServer]:
    """Runs an API server with no nodes and no workloads, and yields a client for it."""
    with scratch_folder("kubernetes") as folder, _etcd(folder) as etcd_url:
        port = free_port()
        api = ApiServer(f"https://127.0.0.1:{port}", etcd_url, folder)
        (folder / "tokens.csv").write_text(api._token_table())
        (folder / "signing.pem").write_bytes(_signing_key())
        flags = _flags(etcd_url, port)
        with closing(api), running("kube-apiserver", flags, folder, lambda: api._has("/readyz")):
            api._let_reader_see_built_in_kinds()
            yield api


@contextmanager
def kube_controllers(api: ApiServer, *flags: str) -> Iterator[None]:
    """Runs a real kube-controller-manager, with the controllers that make and scale Deployments' and Jobs' pods."""
    controllers = "deployment,replicaset,job,garbagecollector,horizontalpodautoscaling"
    usual = [f"--kubeconfig={api.admin_kubeconfig}", "--leader-elect=false", "--secure-port=0", "--kube-api-qps=1000"]
    all_flags = [*usual, f"--controllers={controllers}", *flags]
    with scratch_folder("controllers") as folder, running("kube-controller-manager", all_flags, folder, lambda: True):
        yield


@contextmanager
def kube_scheduler(api: ApiServer) -> Iterator[None]:
    """Runs a real kube-scheduler, which binds pods to Node objects, though no kubelet then runs them."""
    flags = [f"--kubeconfig={api.admin_kubeconfig}", "--leader-elect=false", "--secure-port=0", "--kube-api-qps=1000"]
    with scratch_folder("scheduler") as folder, running("kube-scheduler", flags, folder, lambda: True):
        yield

"""Lends out real API servers. One takes three seconds to start, so it is emptied after use and lent again."""

import atexit
import os
from base64 import b64decode, b64encode
from contextlib import ExitStack, contextmanager

import pytest

from sandbox import apiserver, servers, tools
from tests.support.waiting import eventually

EVERYTHING = {"key": b64encode(b"/registry/").decode(), "range_end": b64encode(b"/registry0").decode()}
MOST_IN_A_TRANSACTION = 128

_free, _running = [], ExitStack()
atexit.register(_running.close)


def fresh_apiserver():
    """For tests of admission, whose policies and webhooks would linger for a moment in one that was emptied."""
    if not (os.environ.get("CI") or (tools.find("kube-apiserver") and tools.find("etcd"))):
        pytest.skip("kube-apiserver or etcd is not installed")
    return apiserver.kube_apiserver()


@contextmanager
def kube_apiserver():
    lent = _free.pop() if _free else _Reusable(_running.enter_context(fresh_apiserver()))
    try:
        yield lent.api
    finally:
        lent.empty()
        _free.append(lent)


class _Reusable:
    """Emptied through etcd, since no controller is there to finish deleting a namespace."""

    def __init__(self, api):
        self.api, self._groups = api, api.groups()
        start = self._etcd("range", EVERYTHING)
        self._revision = int(start["header"]["revision"])
        self._at_start = {entry["key"]: entry["value"] for entry in start["kvs"]}

    def empty(self):
        written = self._etcd("range", EVERYTHING | {"min_mod_revision": self._revision + 1, "keys_only": True})
        steps = [self._undo(entry["key"]) for entry in written.get("kvs", ()) if not _is_the_servers(entry["key"])]
        for first in range(0, len(steps), MOST_IN_A_TRANSACTION):
            self._etcd("txn", {"success": steps[first : first + MOST_IN_A_TRANSACTION]})
        eventually(lambda: self.api.groups() == self._groups and not self.api.may_list("powerless", "", "pods"))

    def _undo(self, key):
        if key in self._at_start:
            return {"request_put": {"key": key, "value": self._at_start[key]}}
        return {"request_delete_range": {"key": key}}

    def _etcd(self, verb, body):
        with servers.local_session() as session:
            reply = session.post(f"{self.api.etcd_url}/v3/kv/{verb}", json=body, timeout=60)
        reply.raise_for_status()
        return reply.json()


def _is_the_servers(key):
    """What it writes for itself, now and then. Once it has been ready, it does not write that again."""
    return b64decode(key).split(b"/")[2] in (b"leases", b"ranges", b"flowschemas", b"apiregistration.k8s.io")

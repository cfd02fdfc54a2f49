"""No client can take all of a server's connections, memory or time."""

import socket
from contextlib import ExitStack

import pytest

from gpuwaste.http import limits
from gpuwaste.http.certificate import Certificate
from gpuwaste.http.server import serving
from gpuwaste.http.webhook import review_route
from sandbox import servers
from tests.support import eventually
from tests.support.gateway import self_signed

REVIEW = b'{"request": {"uid": "1"}}'


@pytest.fixture
def connect():
    """Starts a webhook, and gives a way to open a connection to it and send some bytes."""
    with ExitStack() as stack:
        addresses = {}

        def connect(sent=b"", tls=None):
            if tls not in addresses:
                addresses[tls] = ("127.0.0.1", servers.free_port())
                stack.enter_context(serving(addresses[tls], [review_route(lambda _: None)], tls))
            client = stack.enter_context(socket.create_connection(addresses[tls], timeout=30))
            client.sendall(sent)
            return client

        yield connect


def head(size):
    length = "Transfer-Encoding: chunked" if size is None else f"Content-Length: {size}"
    return f"POST /validate HTTP/1.1\r\nHost: a\r\n{length}\r\n\r\n".encode()


def status(client):
    return int(client.recv(4096).split()[1])


def test_large_bodies_are_refused_unread_while_one_is_under_way_and_small_ones_are_not(connect):
    large = limits.MOST_BODY_BYTES
    assert status(connect(head(large + 1))) == 413
    first = connect(head(large))
    assert status(connect(head(len(REVIEW)) + REVIEW)) == 200
    assert [status(connect(head(size))) for size in (large, None)] == [503, 503]
    first.sendall(REVIEW.ljust(large))
    assert status(first) == 200
    assert status(connect(head(large) + REVIEW.ljust(large))) == 200


def test_a_client_that_is_silent_or_stops_halfway_is_dropped_but_not_one_that_has_been_answered(
    connect, monkeypatch, tmp_path
):
    monkeypatch.setattr(limits, "SEND_SECONDS", 0.5)
    own = self_signed(tmp_path / "webhook.pem")
    answered = connect(head(len(REVIEW)) + REVIEW)
    assert status(answered) == 200
    silent = [connect(), connect(b"POST /vali"), connect(tls=Certificate(own, own).context)]
    assert status(connect(head(100) + b"{")) == 408
    assert [client.recv(1) for client in silent] == [b""] * 3
    answered.sendall(head(len(REVIEW)) + REVIEW)
    assert status(answered) == 200


def test_silent_clients_make_way_for_one_that_speaks(connect, monkeypatch):
    monkeypatch.setattr(limits, "MOST_CONNECTIONS", 3)
    monkeypatch.setattr(limits, "SEND_SECONDS", 100)
    silent = [connect() for _ in range(6)]
    assert status(connect(head(len(REVIEW)) + REVIEW)) == 200
    assert [client.recv(1) for client in silent[:4]] == [b""] * 4


def test_a_connection_is_refused_while_all_are_being_answered(connect, monkeypatch):
    monkeypatch.setattr(limits, "MOST_CONNECTIONS", 1)
    busy = connect(head(len(REVIEW)).replace(b"Host", b"Expect: 100-continue\r\nHost"))
    assert status(busy) == 100
    assert eventually(lambda: connect().recv(1) == b"")
    busy.sendall(REVIEW)
    assert status(busy) == 200

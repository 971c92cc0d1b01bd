"""No connection can end `ccmux web`, whatever it sends."""

import socket

import h2.config
import h2.connection
import pytest

from tests.support.tty import PATIENCE
from tests.support.web import Web


def http_2(address, path=b"/api/sessions", method=b"POST", after=lambda connection: None):
    """The bytes of a connection that sends one request's headers, and then does `after`."""
    connection = h2.connection.H2Connection(h2.config.H2Configuration(validate_outbound_headers=False))
    connection.initiate_connection()
    target = [(b":scheme", b"http"), (b":path", path)] if path else []
    connection.send_headers(1, [(b":method", method), (b":authority", address.encode()), *target])
    after(connection)
    return connection.data_to_send()


def send_and_read_to_the_end(connection, data):
    try:
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        while connection.recv(65536):
            pass
    except OSError as error:  # the server may close it at any point, but must not leave it hanging
        if isinstance(error, TimeoutError):
            raise


@pytest.mark.slow
@pytest.mark.long
def test_malformed_requests_end_only_their_own_connection_and_a_large_one_gets_its_refusal(mux):
    web = Web(mux)
    token, _ = web.pair()
    start = f"GET / HTTP/1.1\r\nHost: {web.address}\r\n".encode()

    def many_pieces(connection):
        for _ in range(200):
            connection.send_data(1, b"x")

    def too_many_priorities(connection):
        for stream in range(3, 3000, 2):
            connection.prioritize(stream, weight=1)

    malformed = [
        http_2(web.address, path=b"/\xff"),
        http_2(web.address, method=b"\xff"),
        http_2(web.address, path=None, method=b"CONNECT"),
        http_2(web.address, after=many_pieces),
        http_2(web.address, after=too_many_priorities),
        start + b"Connection: upgrade\r\nUpgrade: h2c\r\nHTTP2-Settings: \xff\r\n\r\n",
        start + b"Connection: upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Protocol: \xff\r\n\r\nmore",
        start + b"Transfer-Encoding: chunked\r\n\r\nnot a size\r\n",
    ]
    host, _, port = web.address.partition(":")
    with web.open("GET", "/api/stream", token=token) as stream:
        for sent in malformed:
            with socket.create_connection((host, int(port)), PATIENCE) as connection:
                send_and_read_to_the_end(connection, sent)
            assert web.call("GET", "/api/sessions", token=token) == (200, []), sent[:200]
        mux.new("cat", name="still-followed")
        assert any(b"still-followed" in line for line in stream)
    assert web.call("POST", "/api/sessions", b"x" * 20_000_000)[0] == 401

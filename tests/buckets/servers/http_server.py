"""What the servers written here share: threads, keep-alive, bodies and ranges."""

import contextlib
import re
import socket
import socketserver
import ssl
import struct
import threading
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, unquote

STOP_POLL_SECONDS = 0.02


@dataclass
class Request:
    method: str
    target: str  # As sent: still escaped, and with its query.
    headers: Message
    body: bytes = field(default=b"", repr=False)
    request_bytes: int = 0  # Both counts are of bodies only.
    response_bytes: int = 0
    status: int | None = None  # None where no server answered.
    fault: object = None

    @property
    def path(self):
        return unquote(self.target.partition("?")[0])

    @property
    def query(self):
        return dict(parse_qsl(self.target.partition("?")[2], keep_blank_values=True))


@dataclass
class Response:
    status: int
    headers: list = field(default_factory=list)  # Of (name, value), as a name may repeat.
    body: bytes | memoryview = b""


def ranged_response(content, range_header, headers):
    """200, 206 or 416. A header that is not one valid range is ignored, as RFC 9110 allows."""
    size = len(content)
    found = re.fullmatch(r"bytes=(?:(\d+)-(\d*)|-(\d+))", range_header or "")
    first, last, suffix = found.groups() if found else (None, None, None)
    if not found or (last and int(last) < int(first)):
        return Response(200, headers, content)
    start = max(size - int(suffix), 0) if suffix else int(first)
    stop = min(int(last) + 1, size) if last else size
    if start >= size:
        return Response(416, [("Content-Range", f"bytes */{size}")])
    content_range = ("Content-Range", f"bytes {start}-{stop - 1}/{size}")
    return Response(206, [*headers, content_range], memoryview(content)[start:stop])


def is_chunked(headers):
    return any(
        name.lower() == "transfer-encoding" and "chunked" in value.lower()
        for name, value in headers
    )


def in_chunks(body):
    return (b"%x\r\n%b\r\n" % (len(body), body) if len(body) else b"") + b"0\r\n\r\n"


class Connection(BaseHTTPRequestHandler):
    """One client's connection. It passes each request to the server, with the body unread."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve_request(self):
        # self.path has lost any doubled leading slash.
        target = self.requestline.split()[1]
        self.server.serve(self, Request(self.command, target, self.headers))

    do_GET = do_HEAD = do_PUT = do_POST = do_PATCH = do_DELETE = serve_request

    def log_message(self, *arguments):
        pass

    def read_exactly(self, size):
        data = self.rfile.read(size)
        if len(data) < size:
            raise ConnectionAbortedError("the client left in mid-body")
        return data

    def read_chunk_size(self):
        if not (line := self.rfile.readline()):
            raise ConnectionAbortedError("the client left between chunks")
        return int(line.partition(b";")[0], 16)

    def read_body(self, request):
        if is_chunked(request.headers.items()):
            chunks = []
            while size := self.read_chunk_size():
                chunks.append(self.read_exactly(size))
                self.rfile.readline()
            while self.rfile.readline().strip():  # Trailers
                pass
            request.body = b"".join(chunks)
        else:
            request.body = self.read_exactly(int(request.headers.get("Content-Length", 0)))
        request.request_bytes = len(request.body)

    def send(self, request, response, body_limit=None):
        """Adds a length, unless the headers have one, or ask for chunks or for closing."""
        headers, body = response.headers, response.body
        named = {name.lower(): value.lower() for name, value in headers}
        is_delimited = "content-length" in named or named.get("connection") == "close"
        if not is_delimited and not is_chunked(headers) and response.status not in (204, 304):
            headers = [*headers, ("Content-Length", str(len(body)))]
        has_body = request.method != "HEAD" and response.status not in (204, 304)
        # Logged first, so that a client that has its answer finds the log complete.
        request.status = response.status
        request.response_bytes = len(body[:body_limit]) if has_body else 0
        self.send_response_only(response.status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        if has_body:
            self.wfile.write((in_chunks(body) if is_chunked(headers) else body)[:body_limit])

    def reset(self):
        """Ends the connection with RST once this request's handler returns."""
        linger_for_no_time = struct.pack("ii", 1, 0)
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger_for_no_time)
        self.close_connection = True


class LoopbackServer(socketserver.ThreadingTCPServer):
    """Serves at `.url` inside a `with` block, whose end raises what any handler raised."""

    request_queue_size = 4096
    daemon_threads = True

    def __init__(self, certificates=None):
        super().__init__(("127.0.0.1", 0), Connection)
        self.port = self.server_address[1]
        self.url = f"{'https' if certificates else 'http'}://127.0.0.1:{self.port}"
        self.connections_accepted = 0
        self._tls = certificates and certificates.server_context()
        self._open_sockets = set()
        self._errors = []

    def serve(self, connection, request):
        raise NotImplementedError

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[STOP_POLL_SECONDS], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()
        for client in self._open_sockets.copy():
            with contextlib.suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)
        if self._errors:
            raise self._errors[0]

    def get_request(self):
        client, address = super().get_request()
        if self._tls:
            # The first read shakes hands, on the connection's own thread.
            client = self._tls.wrap_socket(client, server_side=True, do_handshake_on_connect=False)
        self.connections_accepted += 1
        self._open_sockets.add(client)
        return client, address

    def finish_request(self, client, address):
        try:
            super().finish_request(client, address)
        except (ConnectionError, ssl.SSLError):
            pass  # A client may leave at any time, or distrust the certificate.
        except BaseException as error:  # pytest.fail raises no Exception.
            self._errors.append(error)

    def shutdown_request(self, client):
        # The base class sends FIN first, which would hide a reset.
        self._open_sockets.discard(client)
        client.close()

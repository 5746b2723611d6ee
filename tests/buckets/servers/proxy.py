"""A proxy that logs requests, lets a test act between them, and fails those it is told to."""

import contextlib
import http.client
import threading
from collections.abc import Callable
from dataclasses import dataclass

from .faults import Fault, Reply, applies, resolve
from .http_server import LoopbackServer, Response, in_chunks, is_chunked

LOGGED_BODY_LIMIT = 64 * 1024
UPSTREAM_TIMEOUT_SECONDS = 120


@dataclass
class Rule:
    fault: Fault | Reply
    nth: int | None
    when: Callable | None
    times: int | None
    matched: int = 0
    hits: int = 0

    def is_due(self, request):
        """Counts the request, and says whether to fail it."""
        if self.when and not self.when(request):
            return False
        self.matched += 1
        is_spent = self.hits == self.times
        return self.nth in (None, self.matched) and not is_spent and applies(self.fault, request)


def with_flipped_bit(body):
    flipped = bytearray(body)
    flipped[len(body) // 2] ^= 1
    return flipped


class Proxy(LoopbackServer):
    """Forwards to `upstream`, a plain HTTP server on loopback, holding each body in memory.

    `before(request)` runs once the body has arrived. `after(request)` runs once a forwarded
    request has its status, and before the client hears of it. They run on each connection's
    thread; `one_at_a_time` keeps other requests out from the first to the second.
    """

    def __init__(self, upstream, before=None, after=None):
        if not upstream.startswith("http://127.0.0.1:"):
            raise ValueError(f"{upstream} is not a plain HTTP server on loopback")
        super().__init__()
        self._upstream = upstream.removeprefix("http://")
        self._rules_lock = threading.Lock()
        self._turn = threading.Lock()
        self.clear()
        self.before, self.after = before, after

    def clear(self):
        """Forgets the log, the faults and the hooks."""
        self.log = []
        self.rules = []
        self.before = self.after = None
        self.one_at_a_time = False

    def fail(self, fault, *, nth=None, when=None, times=None):
        """Fails the requests from now on that `when` accepts: all, the nth from 1, or `times`.

        `when` is asked before the body is read. A request that the fault does not apply to is
        counted but passes. The rule that is returned counts its `hits`.
        """
        self.rules.append(rule := Rule(fault, nth, when, times))
        return rule

    def serve(self, connection, request):
        with self._rules_lock:
            self.log.append(request)
            if due := [rule for rule in self.rules if rule.is_due(request)]:
                due[0].hits += 1
                request.fault = due[0].fault
        try:
            self._answer(connection, request, resolve(request.fault, request))
        finally:
            if len(request.body) > LOGGED_BODY_LIMIT:
                request.body = b""

    def _answer(self, connection, request, fault):
        if fault is Fault.RESET_REQUEST:
            request.request_bytes = int(request.headers.get("Content-Length", 2)) // 2
            connection.read_exactly(request.request_bytes)
            connection.reset()
            return
        connection.read_body(request)
        with self._turn if self.one_at_a_time else contextlib.nullcontext():
            response = self._exchange(request, fault)
        if fault is Fault.STALL:
            connection.rfile.read()
            connection.close_connection = True
        elif fault is Fault.LOST_REPLY:
            connection.close_connection = True
        elif fault is Fault.RESET_RESPONSE:
            if response.body:  # Headers alone would be the whole of an empty response.
                connection.send(request, response, body_limit=len(response.body) // 2)
            connection.reset()
        else:
            connection.send(request, response)

    def _exchange(self, request, fault):
        if hook := self.before:
            hook(request)
        if fault is Fault.STALL:
            return None
        if isinstance(fault, Reply):
            return Response(fault.status, list(fault.headers.items()), fault.body)
        body = with_flipped_bit(request.body) if fault is Fault.FLIPPED_BIT else request.body
        response = self._forward(request, body)
        request.status = response.status
        if hook := self.after:
            hook(request)
        return response

    def _forward(self, request, body):
        # A kept connection could go stale, and so fail a request that no rule chose.
        upstream = http.client.HTTPConnection(self._upstream, timeout=UPSTREAM_TIMEOUT_SECONDS)
        with contextlib.closing(upstream):
            upstream.connect()
            upstream.putrequest(
                request.method, request.target, skip_host=True, skip_accept_encoding=True
            )
            for name, value in request.headers.items():
                upstream.putheader(name, value)
            # A server that refuses a request may answer without reading its body.
            with contextlib.suppress(BrokenPipeError, ConnectionResetError):
                upstream.endheaders(
                    in_chunks(body) if is_chunked(request.headers.items()) else body
                )
            answer = upstream.getresponse()
            headers = [pair for pair in answer.getheaders() if pair[0].lower() != "connection"]
            return Response(answer.status, headers, answer.read())

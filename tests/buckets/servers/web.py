"""A static file server, which can lack what real ones lack."""

import zlib
from pathlib import Path

from .http_server import LoopbackServer, Response, ranged_response


class WebServer(LoopbackServer):
    """Serves `folder`, with TLS if given certificates. A test may change the attributes."""

    def __init__(self, folder, certificates=None):
        super().__init__(certificates)
        self.folder = Path(folder).resolve()
        self.log = []
        self.honours_ranges = True
        self.framing = "length"  # Or, with no length, "chunked" or "close".
        self.etags = "strong"  # Or "weak" or None.
        self.allows_head = True
        self.required_query = None  # As sent, like a signature.
        self.redirects = {}  # From a path to the Location for it, relative or absolute.
        self.redirect_status = 302

    def serve(self, connection, request):
        self.log.append(request)
        connection.read_body(request)
        connection.send(request, self._respond(request))

    def _respond(self, request):
        if request.method != "GET" and not (request.method == "HEAD" and self.allows_head):
            return Response(405, [("Allow", "GET, HEAD" if self.allows_head else "GET")])
        if location := self.redirects.get(request.path):
            return Response(self.redirect_status, [("Location", location)], b"Moved\n")
        if self.required_query not in (None, request.target.partition("?")[2]):
            return Response(403, body=b"Forbidden\n")
        path = (self.folder / request.path.lstrip("/")).resolve()
        if not path.is_relative_to(self.folder) or not path.is_file():
            return Response(404, body=b"Not found\n")
        return self._file_response(request, path.read_bytes())

    def _file_response(self, request, content):
        # Of the content: two writes in one tick of the clock may leave the same size and time.
        strong = f'"{zlib.crc32(content):08x}-{len(content):x}"'
        etag = {"strong": strong, "weak": f"W/{strong}", None: None}[self.etags]
        # Conditions compare strongly, so a weak tag matches nothing, not even itself.
        matching = {strong} if self.etags == "strong" else set()
        wanted = {tag.strip() for tag in request.headers.get("If-Match", "*").split(",")}
        if not wanted & {"*", *matching}:
            return Response(412)
        headers = [("Content-Type", "application/octet-stream")]
        headers += [("ETag", etag)] if etag else []
        headers += [("Accept-Ranges", "bytes")] if self.honours_ranges else []
        headers += {
            "length": [],
            "chunked": [("Transfer-Encoding", "chunked")],
            "close": [("Connection", "close")],
        }[self.framing]
        is_ranged = self.honours_ranges and request.headers["If-Range"] in {None, *matching}
        return ranged_response(content, request.headers["Range"] if is_ranged else None, headers)

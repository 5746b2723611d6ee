"""Servers that a test scripts: one that answers by a function, and the issuers of credentials."""

import json
import re
import uuid
from collections import Counter
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl

from .http_server import LoopbackServer, Response, ranged_response


class ScriptedServer(LoopbackServer):
    """Answers with `respond(request)`, which a test may replace."""

    def __init__(self, respond=None, certificates=None):
        super().__init__(certificates)
        self.respond = respond
        self.log = []

    def serve(self, connection, request):
        connection.read_body(request)
        self.log.append(request)
        connection.send(request, self.respond(request))


def as_response(reply):
    return Response(reply.status, list(reply.headers.items()), reply.body)


def one_object_s3(key, content, certificates=None):
    """An S3 server that takes any signature on trust, and has only this object in each bucket."""
    etag = f'"{uuid.uuid4().hex}"'  # Or a reader would still have it from the last test.
    entry = f"<Contents><Key>{key}</Key><Size>{len(content)}</Size><ETag>{etag}</ETag></Contents>"

    def respond(request):
        if "list-type" not in request.query:
            if not request.path.endswith(f"/{key}"):
                return Response(404)
            return ranged_response(content, request.headers["Range"], [("ETag", etag)])
        shown = entry if key.startswith(request.query["prefix"]) else ""
        return Response(200, body=f"<ListBucketResult>{shown}</ListBucketResult>".encode())

    return ScriptedServer(respond, certificates)


def scope_of(request):
    """The key, day, region and service of a signed request; all None for an anonymous one."""
    found = re.search(r"Credential=([^,]*)/aws4_request", request.headers["Authorization"] or "")
    return found[1].split("/") if found else [None] * 4


def form_of(request):
    return dict(parse_qsl(request.body.decode()))


class Issuer(ScriptedServer):
    """STS, a container's agent, both clouds' metadata servers and Google's token server.

    What it issues is named for its source and numbered: "container-1", then "container-2".
    """

    AGENT_TOKEN = "agent-SECRET"
    INSTANCE_TOKEN = "instance-SECRET"

    def __init__(self):
        super().__init__(self._issue)
        self.lifetime = 3600
        self.issued = Counter()

    def _name(self, source):
        self.issued[source] += 1
        return f"{source}-{self.issued[source]}"

    def _keys(self, source, token_field):
        name, end = self._name(source), datetime.now(UTC) + timedelta(seconds=self.lifetime)
        return {
            "AccessKeyId": name,
            "SecretAccessKey": f"{name}-SECRET",
            token_field: f"{name}-session-SECRET",
            "Expiration": end.strftime("%Y-%m-%dT%H:%M:%SZ"),
        }

    def _issue(self, request):
        if request.path == "/":
            return self._assume_role(form_of(request))
        if request.path == "/agent" and request.headers["Authorization"] == self.AGENT_TOKEN:
            return Response(200, body=json.dumps(self._keys("container", "Token")).encode())
        if request.path.startswith("/latest/"):
            return self._as_instance(request)
        if request.path == "/token":
            return self._access_token("user" if "refresh_token" in form_of(request) else "account")
        if request.headers["Metadata-Flavor"] == "Google":
            return self._access_token("machine")
        return Response(403)

    def _assume_role(self, form):
        action, keys = form["Action"], self._keys(form["RoleArn"].split("/")[-1], "SessionToken")
        fields = "".join(f"<{name}>{value}</{name}>" for name, value in keys.items())
        result = f"<{action}Result><Credentials>{fields}</Credentials></{action}Result>"
        return Response(200, body=f"<{action}Response>{result}</{action}Response>".encode())

    def _as_instance(self, request):
        if request.method == "PUT" and request.headers["X-aws-ec2-metadata-token-ttl-seconds"]:
            return Response(200, body=self.INSTANCE_TOKEN.encode())
        if request.headers["X-aws-ec2-metadata-token"] != self.INSTANCE_TOKEN:
            return Response(401)
        if request.path.endswith("/iam/security-credentials/"):
            return Response(200, body=b"its-role")
        if request.path.endswith("/iam/security-credentials/its-role"):
            return Response(200, body=json.dumps(self._keys("instance", "Token")).encode())
        return Response(404)

    def _access_token(self, source):
        token = {"access_token": f"{self._name(source)}-SECRET", "expires_in": self.lifetime}
        headers = [("Content-Type", "application/json"), ("Metadata-Flavor", "Google")]
        return Response(200, headers, json.dumps(token).encode())

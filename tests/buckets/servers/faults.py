"""The ways in which the proxy can fail a request."""

import enum
import json
import re
from dataclasses import dataclass, field

from .gcs_objects import ApiError
from .http_server import is_chunked


class Fault(enum.Enum):
    # Not forwarded.
    UNAVAILABLE = enum.auto()
    STALL = enum.auto()
    ERROR_IN_200 = enum.auto()
    RESET_REQUEST = enum.auto()
    # Forwarded.
    RESET_RESPONSE = enum.auto()
    LOST_REPLY = enum.auto()
    FLIPPED_BIT = enum.auto()
    # RESET_REQUEST for a PUT with a body, whose response has none; otherwise RESET_RESPONSE.
    RESET = enum.auto()


@dataclass(frozen=True)
class Reply:
    """A fault that gives this answer without forwarding the request."""

    status: int
    headers: dict = field(default_factory=dict)
    body: bytes = b""


def s3_error(status, code, message="Injected by the proxy."):
    document = (
        '<?xml version="1.0" encoding="UTF-8"?>\n'
        f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"
    )
    return Reply(status, {"Content-Type": "application/xml"}, document.encode())


def gcs_error(status, reason, message="Injected by the proxy."):
    document = ApiError(status, reason, message).document
    return Reply(status, {"Content-Type": "application/json"}, json.dumps(document).encode())


def has_body(request):
    return int(request.headers.get("Content-Length", 0)) > 0 or is_chunked(request.headers.items())


def can_fail_inside_200(request):
    is_complete = request.method == "POST" and "uploadId" in request.query
    return is_complete or (request.method == "PUT" and "x-amz-copy-source" in request.headers)


def applies(fault, request):
    if fault is Fault.ERROR_IN_200:
        return can_fail_inside_200(request)
    return has_body(request) or fault not in (Fault.FLIPPED_BIT, Fault.RESET_REQUEST)


def resolve(fault, request):
    """What the proxy does for `fault`, where that depends on the request."""
    match fault:
        case Fault.RESET if request.method == "PUT" and has_body(request):
            return Fault.RESET_REQUEST
        case Fault.RESET:
            return Fault.RESET_RESPONSE
        case Fault.UNAVAILABLE if re.match(r"(/upload|/download)?/storage/v1/", request.target):
            return gcs_error(503, "backendError")
        case Fault.UNAVAILABLE:
            return s3_error(503, "SlowDown")
        case Fault.ERROR_IN_200:
            return s3_error(200, "InternalError")
    return fault

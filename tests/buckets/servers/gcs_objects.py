"""The state behind the mock of Google Cloud Storage: objects, listings and resumable uploads."""

import base64
import hashlib
from dataclasses import dataclass, field
from datetime import UTC, datetime
from time import monotonic, time_ns

import google_crc32c

PAGE_LIMIT = 1000
NAME_BYTES_LIMIT = 1024
WRITABLE_FIELDS = ("contentType", "contentEncoding", "cacheControl", "metadata")


class ApiError(Exception):
    def __init__(self, status, reason, message):
        super().__init__(message)
        self.status = status
        detail = {"message": message, "domain": "global", "reason": reason}
        self.document = {"error": {"code": status, "message": message, "errors": [detail]}}


def invalid(message):
    return ApiError(400, "invalid", message)


def integer(text):
    try:
        return int(text)
    except ValueError:
        raise invalid(f"Invalid long value: '{text}'.") from None


def require_generation(wanted, actual):
    if wanted is not None and integer(wanted) != actual:
        message = "At least one of the pre-conditions you specified did not hold."
        raise ApiError(412, "conditionNotMet", message)


def as_base64(data):
    return base64.b64encode(data).decode()


@dataclass(frozen=True)
class StoredObject:
    content: bytes
    resource: dict

    @property
    def generation(self):
        return int(self.resource["generation"])


@dataclass
class ResumableUpload:
    name: str
    fields: dict
    if_generation_match: str | None
    received: bytearray = field(default_factory=bytearray)
    result: dict | None = None


class StoredBucket:
    def __init__(self, name):
        self.name = name
        self.resource = {"kind": "storage#bucket", "id": name, "name": name, "location": "US"}
        self.objects = {}
        self.uploads = {}
        self._written_at = {}
        self._last_generation = 0

    def find(self, name, generation=None, if_generation_match=None):
        """Without versioning, a generation that was replaced is not found."""
        found = self.objects.get(name)
        if not found or (generation is not None and integer(generation) != found.generation):
            raise ApiError(404, "notFound", f"No such object: {self.name}/{name}")
        require_generation(if_generation_match, found.generation)
        return found

    def check_writable(self, name, if_generation_match):
        if not name:
            raise ApiError(400, "required", "Required parameter: name")
        if name in (".", "..") or len(name.encode()) > NAME_BYTES_LIMIT or {*name} & {*"\r\n"}:
            raise invalid("The specified object name is not valid.")
        current = self.objects.get(name)
        require_generation(if_generation_match, current.generation if current else 0)

    def check_write_rate(self, name):
        if name in self._written_at and monotonic() - self._written_at[name] < 1:
            message = f"The object {self.name}/{name} exceeded the rate limit for object mutation."
            raise ApiError(429, "rateLimitExceeded", message)

    def store(self, name, content, fields, component_count=None):
        hashes = {"crc32c": as_base64(google_crc32c.value(content).to_bytes(4, "big"))}
        if component_count is None:  # A composite object has no MD5.
            hashes["md5Hash"] = as_base64(hashlib.md5(content).digest())
        for kind, computed in hashes.items():
            if (given := fields.get(kind)) not in (None, computed):
                label = "CRC32C" if kind == "crc32c" else "MD5 hash"
                raise invalid(
                    f'Provided {label} "{given}" doesn\'t match calculated {label} "{computed}".'
                )
        generation = self._last_generation = max(self._last_generation + 1, time_ns() // 1000)
        now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        resource = {
            "kind": "storage#object",
            "id": f"{self.name}/{name}/{generation}",
            "bucket": self.name,
            "name": name,
            "generation": str(generation),
            "metageneration": "1",
            "size": str(len(content)),
            "etag": as_base64(generation.to_bytes(8, "big")),
            "storageClass": "STANDARD",
            "contentType": "application/octet-stream",
            "timeCreated": now,
            "updated": now,
            **hashes,
            **{key: fields[key] for key in WRITABLE_FIELDS if fields.get(key)},
        }
        if component_count is not None:
            resource["componentCount"] = component_count
        self.objects[name] = StoredObject(content, resource)
        self._written_at[name] = monotonic()
        return resource

    def list_page(self, query):
        prefix, delimiter = query.get("prefix", ""), query.get("delimiter", "")
        entries = {}  # A resource for an object; None for a prefix.
        for name, stored in self.objects.items():
            if name.startswith(prefix) and name >= query.get("startOffset", ""):
                cut = name.find(delimiter, len(prefix)) if delimiter else -1
                if cut < 0:
                    entries[name] = stored.resource
                else:
                    entries[name[: cut + len(delimiter)]] = None
        try:
            after = base64.b64decode(query.get("pageToken", ""), validate=True).decode()
        except ValueError:
            raise invalid("Invalid page token.") from None
        # Code points sort as their UTF-8 bytes do.
        remaining = sorted(name for name in entries if name > after)
        names = remaining[: min(integer(query.get("maxResults", 0)) or PAGE_LIMIT, PAGE_LIMIT)]
        page = {
            "kind": "storage#objects",
            "nextPageToken": len(remaining) > len(names) and as_base64(names[-1].encode()),
            "prefixes": [name for name in names if not entries[name]],
            "items": [entries[name] for name in names if entries[name]],
        }
        return {key: value for key, value in page.items() if value}  # Google omits empty fields.

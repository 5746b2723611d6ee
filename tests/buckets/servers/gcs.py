"""A mock of Google Cloud Storage's JSON API, in memory, after Google's documents."""

import gzip
import json
import re
import threading
import uuid
from urllib.parse import unquote

from .gcs_objects import ApiError, ResumableUpload, StoredBucket, invalid
from .http_server import LoopbackServer, Response, ranged_response

# Always accepted, so that a test can judge a bucket whatever token the mock demands.
OWNER_TOKEN = "owner-token"
CHUNK_MULTIPLE = 256 * 1024
COMPOSE_LIMIT = 32
HASH_FIELDS = {"crc32c": "crc32c", "md5": "md5Hash"}


def gcs_client(endpoint, token=OWNER_TOKEN):
    """Google's client, with a plain session so that it never looks for credentials."""
    import requests
    from google.auth.credentials import AnonymousCredentials
    from google.cloud import storage

    session = requests.Session()
    session.trust_env = False
    session.is_mtls = False
    if token:
        session.headers["Authorization"] = f"Bearer {token}"
    options = {"api_endpoint": endpoint}
    return storage.Client("test", AnonymousCredentials(), _http=session, client_options=options)


def json_response(document, status=200):
    headers = [("Content-Type", "application/json; charset=UTF-8")]
    return Response(status, headers, json.dumps(document, ensure_ascii=False).encode())


def parse_json(body):
    try:
        return json.loads(body or "{}")
    except ValueError:
        raise ApiError(400, "parseError", "Parse Error") from None


def hashes_in_header(request):
    pairs = re.findall(
        r"(crc32c|md5)=([^,\s]+)", ",".join(request.headers.get_all("X-Goog-Hash", []))
    )
    return {HASH_FIELDS[kind]: value for kind, value in pairs}


def split_multipart(request):
    """The fields and the content of a multipart/related upload."""
    boundary = request.headers.get_boundary()
    parts = (b"\r\n" + request.body).split(f"\r\n--{boundary}".encode())
    if not boundary or len(parts) != 4 or not parts[3].startswith(b"--"):
        raise invalid("A multipart upload needs two parts and a closing boundary.")
    (_, _, fields), (head, _, content) = (part.partition(b"\r\n\r\n") for part in parts[1:3])
    content_type = re.search(rb"(?i)content-type: *([^\r]+)", head)
    return {"contentType": content_type and content_type[1].decode()} | parse_json(fields), content


def media_response(request, stored):
    resource = stored.resource
    encoding = resource.get("contentEncoding", "identity")
    hashes = [f"{kind}={resource[key]}" for kind, key in HASH_FIELDS.items() if key in resource]
    headers = [
        ("Content-Type", resource["contentType"]),
        ("ETag", resource["etag"]),
        ("X-Goog-Generation", resource["generation"]),
        ("X-Goog-Metageneration", resource["metageneration"]),
        ("X-Goog-Hash", ",".join(hashes)),
        ("X-Goog-Stored-Content-Encoding", encoding),
        ("X-Goog-Stored-Content-Length", resource["size"]),
    ]
    accepts_gzip = "gzip" in request.headers.get("Accept-Encoding", "")
    may_transform = "no-transform" not in resource.get("cacheControl", "")
    if encoding == "gzip" and may_transform and not accepts_gzip:
        headers += [
            ("Transfer-Encoding", "chunked"),
            ("X-GUploader-Response-Body-Transformations", "gunzipped"),
        ]
        return Response(200, headers, gzip.decompress(stored.content))
    if encoding != "identity":
        headers.append(("Content-Encoding", encoding))
    response = ranged_response(stored.content, request.headers["Range"], headers)
    if response.status == 416:
        raise ApiError(416, "requestedRangeNotSatisfiable", "Request range not satisfiable")
    return response


def receive_chunk(upload, request):
    """Adds the request's bytes, if any, and says whether the upload now has them all."""
    size = len(request.body)
    whole = f"bytes 0-{size - 1}/{size}" if size else "bytes */0"
    # Google's client writes an empty last chunk as a range that ends before it starts.
    pattern = r"bytes (?:\*|(\d+)-(-1|\d+))/(\*|\d+)"
    if not (found := re.fullmatch(pattern, request.headers.get("Content-Range", whole))):
        raise invalid("Failed to parse Content-Range header.")
    held = len(upload.received)
    start, stop = (int(found[1]), int(found[2]) + 1) if found[1] else (held, held)
    total = None if found[3] == "*" else int(found[3])
    if stop - start != size or (total is not None and max(stop, held) > total):
        raise invalid("Content-Range does not agree with the bytes that were sent.")
    if start > held:
        raise invalid(f"The upload offset is {start}, which exceeds the {held} bytes uploaded.")
    if stop != total and size % CHUNK_MULTIPLE:
        raise invalid(f"Every chunk but the last must be a multiple of {CHUNK_MULTIPLE} bytes.")
    upload.received += memoryview(request.body)[held - start :]  # Bytes sent again are ignored.
    return len(upload.received) == total


class GcsServer(LoopbackServer):
    """A test may change the attributes of `reset_settings` at any time."""

    kind = "gcs"

    def __init__(self, certificates=None):
        super().__init__(certificates)
        self.buckets = {}
        self._rewrites = {}
        self._lock = threading.Lock()
        self.reset_settings()

    def reset_settings(self):
        self.required_token = None
        self.denied_tokens = set()
        self.limits_write_rate = False
        self.rewrite_bytes_per_call = None

    def pending_uploads(self, bucket):
        with self._lock:
            uploads = self.buckets[bucket].uploads.values()
            return sorted(upload.name for upload in uploads if not upload.result)

    def serve(self, connection, request):
        connection.read_body(request)
        try:
            with self._lock:
                response = self._route(request)
        except ApiError as error:
            response = json_response(error.document, error.status)
        connection.send(request, response)

    def _route(self, request):
        # Split first: a slash in an object's name must come escaped.
        path = [unquote(part) for part in request.target.partition("?")[0].split("/")[1:]]
        match path:  # The URL of an upload is its own credential.
            case "upload", "storage", "v1", "b", bucket, "o" if "upload_id" in request.query:
                return self._continue_upload(request, self._bucket(bucket))
        self._authorize(request)
        match request.method, *path:
            case "POST", "storage", "v1", "b":
                return self._insert_bucket(request)
            case "POST", "upload", "storage", "v1", "b", bucket, "o":
                return self._insert_object(request, self._bucket(bucket))
            case "GET", "download", "storage", "v1", "b", bucket, "o", name:
                return self._get_object(request, self._bucket(bucket), name)
            case _, "storage", "v1", "b", bucket, *rest:
                return self._route_in_bucket(request, self._bucket(bucket), rest)
        raise ApiError(404, "notFound", "Not Found")

    def _route_in_bucket(self, request, bucket, path):
        match [request.method, *path]:
            case ["GET"]:
                return json_response(bucket.resource)
            case "GET", "o":
                return json_response(bucket.list_page(request.query))
            case "GET", "o", name:
                return self._get_object(request, bucket, name)
            case "DELETE", "o", name:
                self._find(request, bucket, name)
                del bucket.objects[name]
                return Response(204)
            case "POST", "o", name, "compose":
                return self._compose(request, bucket, name)
            case "POST", "o", name, "rewriteTo", "b", to_bucket, "o", to_name:
                return self._rewrite(request, bucket, name, self._bucket(to_bucket), to_name)
        raise ApiError(404, "notFound", "Not Found")

    def _authorize(self, request):
        header = request.headers["Authorization"]
        if header in [f"Bearer {token}" for token in self.denied_tokens]:
            raise ApiError(403, "forbidden", "The caller does not have access to the resource.")
        accepted = [f"Bearer {token}" for token in (self.required_token, OWNER_TOKEN)]
        if self.required_token and not header:
            raise ApiError(401, "required", "Anonymous caller does not have access.")
        if self.required_token and header not in accepted:
            raise ApiError(401, "authError", "Invalid Credentials")

    def _bucket(self, name):
        if name not in self.buckets:
            raise ApiError(404, "notFound", "The specified bucket does not exist.")
        return self.buckets[name]

    def _insert_bucket(self, request):
        name = parse_json(request.body).get("name")
        if not name:
            raise ApiError(400, "required", "Required parameter: name")
        if name in self.buckets:
            raise ApiError(409, "conflict", "You already own this bucket.")
        self.buckets[name] = StoredBucket(name)
        return json_response(self.buckets[name].resource)

    def _find(self, request, bucket, name):
        query = request.query
        return bucket.find(name, query.get("generation"), query.get("ifGenerationMatch"))

    def _get_object(self, request, bucket, name):
        stored = self._find(request, bucket, name)
        if request.query.get("alt") == "media":
            return media_response(request, stored)
        return json_response(stored.resource)

    def _write(self, bucket, name, content, fields, if_generation_match, component_count=None):
        bucket.check_writable(name, if_generation_match)
        if self.limits_write_rate:
            bucket.check_write_rate(name)
        return bucket.store(name, content, fields, component_count)

    def _insert_object(self, request, bucket):
        query = request.query
        match query.get("uploadType"):
            case "media":
                fields, content = {"contentType": request.headers["Content-Type"]}, request.body
            case "multipart":
                fields, content = split_multipart(request)
            case "resumable":
                fields, content = parse_json(request.body), None
                fields.setdefault("contentType", request.headers["X-Upload-Content-Type"])
            case _:
                raise invalid("uploadType must be media, multipart or resumable.")
        fields.setdefault("contentEncoding", query.get("contentEncoding"))
        fields |= hashes_in_header(request)
        name, condition = query.get("name", fields.get("name")), query.get("ifGenerationMatch")
        if content is not None:
            return json_response(self._write(bucket, name, content, fields, condition))
        bucket.check_writable(name, condition)
        upload_id = uuid.uuid4().hex
        bucket.uploads[upload_id] = ResumableUpload(name, fields, condition)
        # From the Host header, so that the upload goes on through any proxy.
        origin = f"{self.url.partition(':')[0]}://{request.headers['Host']}"
        return Response(200, [("Location", f"{origin}{request.target}&upload_id={upload_id}")])

    def _continue_upload(self, request, bucket):
        upload_id = request.query["upload_id"]
        if not (upload := bucket.uploads.get(upload_id)):
            raise ApiError(404, "notFound", "No such upload.")
        if upload.result:
            return json_response(upload.result)
        if request.method == "DELETE":
            del bucket.uploads[upload_id]
            raise ApiError(499, "clientClosedRequest", "The upload was cancelled.")
        if not receive_chunk(upload, request):
            held = [("Range", f"bytes=0-{len(upload.received) - 1}")] if upload.received else []
            return Response(308, held)
        fields = upload.fields | hashes_in_header(request)
        try:
            upload.result = self._write(
                bucket, upload.name, bytes(upload.received), fields, upload.if_generation_match
            )
        except ApiError as error:
            if error.status != 429:  # Any other refusal is final.
                del bucket.uploads[upload_id]
            raise
        upload.received.clear()
        return json_response(upload.result)

    def _compose(self, request, bucket, name):
        document = parse_json(request.body)
        wanted = document.get("sourceObjects", [])
        if not 1 <= len(wanted) <= COMPOSE_LIMIT:
            raise invalid(f"{len(wanted)} source components given; 1 to {COMPOSE_LIMIT} allowed.")
        sources = [
            bucket.find(
                source.get("name"),
                source.get("generation"),
                source.get("objectPreconditions", {}).get("ifGenerationMatch"),
            )
            for source in wanted
        ]
        content = b"".join(source.content for source in sources)
        count = sum(source.resource.get("componentCount", 1) for source in sources)
        fields, condition = (
            document.get("destination") or {},
            request.query.get("ifGenerationMatch"),
        )
        return json_response(self._write(bucket, name, content, fields, condition, count))

    def _rewrite(self, request, bucket, name, to_bucket, to_name):
        query = request.query
        generation, copied = query.get("sourceGeneration"), 0
        if token := query.get("rewriteToken"):
            if token not in self._rewrites:
                raise invalid("Invalid rewrite token.")
            generation, copied = self._rewrites[token]
        source = bucket.find(name, generation, query.get("ifSourceGenerationMatch"))
        condition = query.get("ifGenerationMatch")
        to_bucket.check_writable(to_name, condition)
        size = len(source.content)
        copied = min(size, copied + (self.rewrite_bytes_per_call or size))
        progress = {
            "kind": "storage#rewriteResponse",
            "totalBytesRewritten": str(copied),
            "objectSize": str(size),
            "done": copied == size,
        }
        if copied < size:
            token = uuid.uuid4().hex
            self._rewrites[token] = source.generation, copied
            return json_response(progress | {"rewriteToken": token})
        # Fields in the request replace all of the source's.
        given = parse_json(request.body)
        fields = given if given.keys() - {"name", "bucket"} else source.resource
        count = source.resource.get("componentCount")
        resource = self._write(to_bucket, to_name, source.content, fields, condition, count)
        return json_response(progress | {"resource": resource})

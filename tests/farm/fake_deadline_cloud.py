"""A loopback server with the parts of the Deadline Cloud, S3 and STS APIs that AWS's client uses for one job."""

import contextlib
import json
import threading
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

FARM_ID, QUEUE_ID, JOB_ID = (f"{kind}-{'0123456789abcdef' * 2}" for kind in ("farm", "queue", "job"))
BUCKET, ROOT_PREFIX = "attachments", "DeadlineCloud"
_QUEUE_PATH = f"/2023-10-12/farms/{FARM_ID}/queues/{QUEUE_ID}"
_CREDENTIALS = {
    "accessKeyId": "fake",
    "secretAccessKey": "fake",
    "sessionToken": "fake",
}
_CREDENTIALS["expiration"] = "2100-01-01T00:00:00Z"
_QUEUE = {"displayName": "Paint", "jobAttachmentSettings": {"s3BucketName": BUCKET, "rootPrefix": ROOT_PREFIX}}
_IDENTITY = "<GetCallerIdentityResponse><GetCallerIdentityResult><Account>123456789012</Account>"
_IDENTITY += "</GetCallerIdentityResult></GetCallerIdentityResponse>"


class FakeDeadlineCloud(ThreadingHTTPServer):
    """`job` is the body of the CreateJob request. `objects` maps an S3 key to its contents and headers."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.job = None
        self.objects = {}
        self.unknown_requests = []

    def server_bind(self):
        # HTTPServer's version would look up the host's name.
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]

    @contextlib.contextmanager
    def serve_in_background(self):
        thread = threading.Thread(target=self.serve_forever, args=(0.02,))
        thread.start()
        try:
            yield self
        finally:
            self.shutdown()
            thread.join()
            self.server_close()

    def download_inputs(self, directory):
        """Recreate the job's input attachments under `directory`, and return each root's (source, destination)."""
        roots = []
        for index, attachment in enumerate(self.job["attachments"]["manifests"]):
            roots.append((attachment["rootPath"], root := directory / f"assetroot-{index}"))
            manifest = json.loads(self.objects[f"{ROOT_PREFIX}/Manifests/{attachment['inputManifestPath']}"][0])
            for entry in manifest["paths"]:
                (root / entry["path"]).parent.mkdir(parents=True, exist_ok=True)
                (root / entry["path"]).write_bytes(self.objects[f"{ROOT_PREFIX}/Data/{entry['hash']}.xxh128"][0])
        return roots

    def upload_outputs(self, roots):
        """Store the files in the job's declared output directories, as a worker does after a task."""
        import xxhash

        for index, attachment in enumerate(self.job["attachments"]["manifests"]):
            source, root = roots[index]
            entries = []
            for file in (file for name in attachment["outputRelativeDirectories"] for file in (root / name).rglob("*")):
                if file.is_file():
                    digest = xxhash.xxh3_128_hexdigest(contents := file.read_bytes())
                    self.objects[f"{ROOT_PREFIX}/Data/{digest}.xxh128"] = contents, {}
                    path, mtime = Path(file).relative_to(root).as_posix(), file.stat().st_mtime_ns // 1000
                    entries.append({"path": path, "hash": digest, "size": len(contents), "mtime": mtime})
            manifest = {"hashAlg": "xxh128", "manifestVersion": "2023-03-03", "paths": entries}
            manifest["totalSize"] = sum(entry["size"] for entry in entries)
            key = f"{ROOT_PREFIX}/Manifests/{FARM_ID}/{QUEUE_ID}/{JOB_ID}/step-1/sessionaction-1/{index}_output"
            self.objects[key] = json.dumps(manifest).encode(), {"x-amz-meta-asset-root-json": json.dumps(source)}


class _RequestHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle_request(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if url.path.startswith(f"/{BUCKET}"):
            self.handle_s3_request(unquote(url.path).removeprefix(f"/{BUCKET}").lstrip("/"), parse_qs(url.query), body)
        elif b"Action=GetCallerIdentity" in body:
            self.send_reply(200, _IDENTITY.encode())
        elif (reply := self.get_deadline_reply(url.path.removeprefix(_QUEUE_PATH), body)) is not None:
            self.send_reply(200, json.dumps(reply).encode())
        else:
            self.server.unknown_requests.append(f"{self.command} {self.path}")
            self.send_reply(400)

    do_GET = do_HEAD = do_POST = do_PUT = handle_request

    def get_deadline_reply(self, path, body):
        if (self.command, path) == ("POST", "/jobs"):
            self.server.job = json.loads(body)
            return {"jobId": JOB_ID}
        job = {"name": "job", "lifecycleStatus": "CREATE_COMPLETE", "lifecycleStatusMessage": "Created"}
        return {
            "": _QUEUE,
            "/environments": {"environments": []},
            "/user-roles": {"credentials": _CREDENTIALS},
            f"/jobs/{JOB_ID}": job | {"attachments": (self.server.job or {}).get("attachments")},
        }.get(path)

    def handle_s3_request(self, key, query, body):
        objects = self.server.objects
        if self.command == "PUT":
            objects[key] = body, {}
            self.send_reply(200)
        elif "prefix" in query:
            keys = [name for name in objects if name.startswith(query["prefix"][0])]
            contents = "".join(f"<Contents><Key>{name}</Key></Contents>" for name in keys)
            self.send_reply(200, f"<ListBucketResult>{contents}</ListBucketResult>".encode())
        elif key in objects:
            self.send_reply(200, objects[key][0], {"Last-Modified": formatdate(usegmt=True), **objects[key][1]})
        else:
            self.send_reply(404)

    def send_reply(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def log_message(self, *_):
        pass

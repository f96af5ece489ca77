"""A package index on loopback, with wheels that are written on the spot."""

import base64
import hashlib
import io
import json
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def wheel(name, version, files, requires=(), tag="py3-none-any"):
    """Gives a wheel's file name and bytes."""
    stem = f"{name.replace('-', '_')}-{version}"
    head = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}", *(f"Requires-Dist: {one}" for one in requires)]
    files = files | {
        f"{stem}.dist-info/METADATA": "\n".join(head) + "\n",
        f"{stem}.dist-info/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    record = [f"{path},sha256={_hash(text)},{len(text.encode())}" for path, text in files.items()]
    files[f"{stem}.dist-info/RECORD"] = "\n".join([*record, f"{stem}.dist-info/RECORD,,"]) + "\n"
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return f"{stem}-{tag}.whl", buffer.getvalue()


def _hash(text):
    return base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")


class PackageIndex:
    """Answers as PEP 691 has it. `asked` holds the path of each request."""

    def __init__(self):
        self.files, self.asked, self.status = {}, [], 200
        index = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                index.asked.append(self.path)
                kind, body = index._answer(*self.path.strip("/").split("/")[-2:])
                self.send_response(index.status if body or index.status != 200 else 404)
                self.send_header("Content-Type", kind)
                self.send_header("Content-Length", str(len(body)))
                self.send_header("Cache-Control", "no-store")
                self.end_headers()
                self.wfile.write(body * (self.command == "GET"))

            do_HEAD = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/simple"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def add(self, name, file, data, on="2020-01-01"):
        self.files[file] = name, data, on

    def publish(self, name, version, files, on="2020-01-01", **options):
        self.add(name, *wheel(name, version, files, **options), on)

    def withdraw(self, name):
        self.files = {file: one for file, one in self.files.items() if one[0] != name}

    def _answer(self, folder, last):
        if folder != "simple":
            return "application/octet-stream", self.files[last][1] if last in self.files else b""
        files = [
            {
                "filename": file,
                "url": f"/{hashlib.sha256(data).hexdigest()}/{file}",
                "hashes": {"sha256": hashlib.sha256(data).hexdigest()},
                "upload-time": f"{on}T00:00:00Z",
            }
            for file, (name, data, on) in self.files.items()
            if name == last
        ]
        listing = {"meta": {"api-version": "1.1"}, "name": last, "files": files}
        return "application/vnd.pypi.simple.v1+json", json.dumps(listing).encode() if files else b""

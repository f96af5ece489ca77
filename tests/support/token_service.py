"""A service on loopback that grants a new token for each request, as OAuth, Azure's managed identity and STS do."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.needs import starting

_STS = (
    "<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>id-{0}</AccessKeyId>"
    "<SecretAccessKey>secret-{0}</SecretAccessKey><SessionToken>{0}</SessionToken>"
    "<Expiration>{1}</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>"
)


class TokenService:
    def __init__(self):
        self.granted, self.requests, self.refusing = [], [], False

    def __enter__(self):
        starting("a token service")
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.owner, self.url = self, f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        service, asked = self.server.owner, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        service.requests.append(asked)
        token, expiry = f"granted7c6d5e4f9a{len(service.granted)}", int(time.time()) + 7200
        if service.refusing:
            body = json.dumps({"error": "invalid_client"})
        elif b"Action=AssumeRole" in asked:
            body = _STS.format(token, time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(expiry)))
        else:
            body = json.dumps({"access_token": token, "token_type": "Bearer", "expires_in": 7200, "expires_on": expiry})
        service.granted += [] if service.refusing else [token]
        self.send_response(401 if service.refusing else 200)
        self.send_header("Content-Type", "text/xml" if body[0] == "<" else "application/json")
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body.encode())

    do_GET = do_POST

    def log_message(self, *_):
        pass

"""What a channel sends to, on loopback: a web server and a mail server."""

import email
import email.policy
import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import StreamRequestHandler, ThreadingTCPServer

from standardwebhooks import Webhook

HOOK = "hook7Zq2Xw9Lk4Tn"  # the secret part of a receiver's URL


@dataclass
class Post:
    path: str
    headers: dict
    body: bytes

    @property
    def id(self):
        return self.headers["webhook-id"]

    @property
    def json(self):
        return json.loads(self.body)

    def verified(self, secret):
        return Webhook(secret).verify(self.body, self.headers)


class _Listening:
    def _listen(self, server):
        self._server, self.port = server, server.server_address[1]
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class Receiver(_Listening):
    """`script` takes a post, and gives a status, or a status and headers. `taken` has those that got a 200."""

    def __init__(self, port=0, tls=None):
        self.posts, self.taken, self.script = [], [], lambda post: 200
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                post = Post(self.path, dict(self.headers), self.rfile.read(int(self.headers["Content-Length"] or 0)))
                receiver.posts.append(post)
                answer = receiver.script(post)
                status, headers = answer if isinstance(answer, tuple) else (answer, {})
                if status == 200:
                    receiver.taken.append(post)
                self.send_response(status, self.path)  # as servers do, it quotes the URL
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(self.path.encode())

            do_GET = do_POST

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
        server.handle_error = lambda *_: None  # a sender that was killed
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        self._listen(server)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}/{HOOK}"


class MailServer(_Listening):
    """Speaks enough SMTP to take a message from anyone who signs in."""

    def __init__(self):
        self.mails, self.refusing = [], False
        server = self

        class Handler(StreamRequestHandler):
            def handle(self):
                self.wfile.write(b"220 ready\r\n")
                for line in self.rfile:
                    self.wfile.write(self.answer(line[:4].upper()) + b"\r\n")

            def answer(self, verb):
                if verb == b"DATA":
                    self.wfile.write(b"354 go on\r\n")
                    text = b"".join(iter(self.rfile.readline, b".\r\n"))
                    server.mails.append(email.message_from_bytes(text, policy=email.policy.default))
                if verb == b"AUTH":
                    return f"535 {HOOK} is wrong".encode() if server.refusing else b"235 ok"
                return {b"EHLO": b"250-hello\r\n250 AUTH PLAIN", b"QUIT": b"221 bye"}.get(verb, b"250 ok")

        self._listen(ThreadingTCPServer(("127.0.0.1", 0), Handler))
        self.url = f"mailto://ops:{HOOK}@127.0.0.1:{self.port}?from=onrecord@example.com&to=risk@example.com"

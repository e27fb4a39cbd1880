"""Real HTTP and SMTP servers on loopback, which keep what they are sent."""

import email
import email.policy
import json
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller


@dataclass(frozen=True)
class Request:
    at: float
    method: str
    path: str
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def text(self):
        return f"{self.json['title']}\n{self.json['message']}"


class Webhook:
    """`status` is its answer, `refuses` a text that it answers with 400, and `hang` stalls it."""

    def __init__(self, tls=None):
        self.status, self.refuses, self._tls = 200, None, tls
        self.attempts, self.taken, self.answer = [], [], b"ok"
        self._answering = threading.Event()
        self._answering.set()
        self.port = 0
        self.open()

    def open(self):
        receive, webhook = self._receive, self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                status = receive(Request(time.time(), self.command, self.path, body))
                with suppress(OSError):
                    self.send_response(status)
                    self.send_header("Location", "/sign-in")
                    self.send_header("Content-Length", str(len(webhook.answer)))
                    self.end_headers()
                    self.wfile.write(webhook.answer)

            def do_GET(self):
                self.do_POST()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        self.port = self._server.server_port
        if self._tls:
            self._server.socket = self._tls.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def url(self, path="page", scheme="json"):
        return f"{scheme}://127.0.0.1:{self.port}/{path}"

    def notifications(self, path="page"):
        return [request.text for request in self.taken if request.path == f"/{path}"]

    def about(self, text):
        return [page for page in self.notifications() if text in page]

    def hang(self):
        self._answering.clear()

    def close(self):
        self._answering.set()
        self._server.shutdown()
        self._server.server_close()

    def _receive(self, request):
        self.attempts.append(request)
        self._answering.wait()
        if request.path == "/sign-in":
            return 200
        status = 400 if self.refuses and self.refuses.encode() in request.body else self.status
        if status == 200:
            self.taken.append(request)
        return status


class Mailbox:
    def __init__(self):
        self.messages, self.recipients, self.full = [], [], False
        self.unknown = set()
        with socket.create_server(("127.0.0.1", 0)) as spare:
            self.port = spare.getsockname()[1]
        self._controller = Controller(
            self, "127.0.0.1", self.port, server_hostname="mail.example", ready_timeout=60
        )
        self._controller.start()

    def url(self):
        return f"mailto://127.0.0.1:{self.port}?from=runwatch@example.org&to=on-call@example.org"

    async def handle_RCPT(self, _server, _session, envelope, address, _options):  # noqa: N802
        if address in self.unknown:
            return "550 no such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, _server, _session, envelope):  # noqa: N802
        if self.full:
            return "452 try later"
        self.recipients += envelope.rcpt_tos
        self.messages.append(
            email.message_from_bytes(envelope.content, policy=email.policy.default)
        )
        return "250 OK"

    def close(self):
        self._controller.stop()

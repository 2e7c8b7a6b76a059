"""The HTTP side of the server: one thread for each connection."""

import socket
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler

from scripted.formats import FORMATS, as_json, sse
from scripted.seen import CHAT, MESSAGES, RESPONSES, Seen
from scripted.steps import Disconnect, Drip, Fail, HangUp, Hold, Raw, Say, Stall, StreamError

_ROUTES = {"/chat/completions": CHAT, "/v1/messages": MESSAGES, "/responses": RESPONSES}
_KINDS = {401: "authentication_error", 429: "rate_limit_error", 529: "overloaded_error"}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        page = self.server.page(self.path)
        self._send(404 if page is None else 200, as_json(page))

    def do_POST(self):
        arrived = time.time()
        size = int(self.headers["content-length"])
        data = self.rfile.read(size)
        if len(data) < size:
            raise ConnectionError("the client left in the middle of its request")
        path = self.path.partition("?")[0]
        provider = next((name for end, name in _ROUTES.items() if path.endswith(end)), None)
        if provider is None:
            self._send(404, b"")
            return
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.seen = Seen(provider, self.path, headers, size, time=arrived)
        self.format = FORMATS[provider]
        self.pause = 0
        try:
            self._play(self.server.receive(self.seen, data))
        finally:
            if not self.server.keep:
                self.seen.body, self.seen.messages = {}, []

    def _play(self, step):
        match step:
            case str():
                self._play(Say(step))
            case Say() if self.seen.body.get("stream"):
                content, ending = self._events(step)
                self._stream(content + ending)
            case Say():
                whole = self.format.whole(self.seen, *self.server.complete(self.seen, step))
                self._send(200, as_json(whole))
            case Fail(status, body, headers):
                self.seen.status = status
                if isinstance(body, str):
                    usual = "api_error" if status >= 500 else "invalid_request_error"
                    body = self.format.error(body, _KINDS.get(status, usual)) if body else b""
                self._send(status, body if isinstance(body, bytes) else as_json(body), headers)
            case Raw(body, content_type):
                self._send(200, body, {"content-type": content_type})
            case Disconnect(text, cleanly):
                self._stream(self._events(Say(text))[0], end=cleanly)
                self.close_connection = not cleanly
            case HangUp():
                self.close_connection = True
            case StreamError(message, kind, text):
                self._stream([*self._events(Say(text))[0], self.format.stream_error(message, kind)])
            case Stall(text):
                self._stream(self._events(Say(text))[0] if text else [], end=False)
                step.reached.set()
                with suppress(OSError):
                    self.connection.recv(1, socket.MSG_PEEK)
                step.closed.set()
                self.close_connection = True
            case Drip(then, seconds):
                self.pause = seconds
                self._play(then)
            case Hold(then):
                step.reached.set()
                while not (step.released.wait(0.02) or self.server.stopping.is_set()):
                    pass
                self._play(then)
            case _:
                self._play(self.server.consult(step, self.seen))

    def _events(self, say):
        return self.format.stream(self.seen, *self.server.complete(self.seen, say))

    def _send(self, status, body, headers=()):
        self._head(status, {"content-length": len(body), **dict(headers)})
        self.wfile.write(body)

    def _stream(self, events, end=True):
        self._head(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        chunks = [b"%x\r\n%s\r\n" % (len(data), data) for data in map(sse, events)]
        chunks += [b"0\r\n\r\n"] * end
        for chunk in chunks if self.pause else [b"".join(chunks)]:
            self.server.stopping.wait(self.pause)
            self.wfile.write(chunk)

    def _head(self, status, headers):
        self.send_response_only(status)
        for name, value in ({"content-type": "application/json"} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()

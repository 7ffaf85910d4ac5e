"""Lets `urllib`, `requests`, `httpx` and whatever is built on them make requests, though sockets are shut.

Each library opens its connections through one function. That returns a `Connection`, which reads the HTTP/1.1 that the
library writes, makes the request through `wasi:http`, and writes the response back as HTTP/1.1.
"""

import errno
import importlib
import importlib.util
import io
import socket
from collections.abc import AsyncIterator, Callable, Generator, Iterator
from http import HTTPStatus
from typing import Any

from . import precompiled

# Whether it can make requests at all: the interpreter imports `wasi:http` only for a skill that declares `http`.
_has_http = False


class Connection:
    """Carries one request, and says in its response that it is closed afterwards."""

    _sslobj = None

    def __init__(self, address: tuple[str, int], timeout: object = None, *_: object, **__: object) -> None:
        if not _has_http:
            raise PermissionError(errno.EACCES, "this skill does not declare the tool http")
        self.scheme = "http"
        self.address = address
        self.users = 1
        self.settimeout(timeout)
        self._unsent = bytearray()
        self._unread = memoryview(b"")
        self._exchange: Any = None
        self._failure: OSError | None = None
        self._sender = self._send_request()
        self._response = self._response_bytes()

    def sendall(self, data: bytes) -> None:
        self._unsent += data
        try:
            next(self._sender, None)
        except TimeoutError as error:
            # Libraries expect that while they read.
            self._failure = error
        except OSError as error:
            self._failure = error
            raise

    def send(self, data: bytes) -> int:
        self.sendall(data)
        return len(data)

    def recv(self, size: int) -> bytes:
        self._unread = self._unread or memoryview(next(self._response, b""))
        data, self._unread = self._unread[:size], self._unread[size:]
        return bytes(data)

    def makefile(self, *_: object, **__: object) -> io.BufferedReader:
        return io.BufferedReader(_Reader(self))

    def settimeout(self, timeout: object) -> None:
        self.timeout = timeout if isinstance(timeout, int | float) else None

    def getpeercert(self, binary_form: bool = False) -> dict[str, object]:
        """For libraries that compare names themselves. The host does that, and sends nothing if they differ."""
        return {"subjectAltName": (("DNS", self.address[0]), ("IP Address", self.address[0]))}

    def close(self) -> None:
        """As a socket does, it stays open for the file that was made of it."""
        self.users -= 1
        if self._exchange and not self.users:
            self._exchange.close()

    def _ignore(self, *_: object) -> None:
        pass

    setsockopt = shutdown = _ignore

    def _send_request(self) -> Generator[None]:
        """Yields whenever it needs more of what the library writes."""
        from .wasi_http import Exchange

        method, target, _ = (yield from self._line()).decode("latin-1").split(" ", 2)
        headers = []
        while line := (yield from self._line()):
            name, _, value = line.decode("latin-1").partition(":")
            headers.append((name.lower(), value.strip()))
        host, port = self.address
        authority = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        stated = dict(headers)
        if method in ("GET", "HEAD") and "transfer-encoding" in stated:
            # The host takes these to have no body unless they state its length.
            body = bytearray()
            yield from self._body(stated, body.extend)
            length = ("content-length", str(len(body)))
            self._exchange = Exchange(method, self.scheme, authority, target, [*headers, length])
            self._exchange.write(bytes(body))
        else:
            self._exchange = Exchange(method, self.scheme, authority, target, headers)
            yield from self._body(stated, self._exchange.write)
        self._exchange.await_response(self.timeout)

    def _body(self, headers: dict[str, str], write: Callable[[bytes], None]) -> Generator[None]:
        if "transfer-encoding" in headers:
            while length := int((yield from self._line()).partition(b";")[0], 16):
                yield from self._forward(length, write)
                yield from self._line()
        else:
            yield from self._forward(int(headers.get("content-length", 0)), write)

    def _line(self) -> Generator[None, None, bytes]:
        while (end := self._unsent.find(b"\r\n")) < 0:
            yield
        line = bytes(self._unsent[:end])
        del self._unsent[: end + 2]
        return line

    def _forward(self, length: int, write: Callable[[bytes], None]) -> Generator[None]:
        while length:
            if not self._unsent:
                yield
            piece = bytes(self._unsent[:length])
            del self._unsent[:length]
            length -= len(piece)
            write(piece)

    def _response_bytes(self) -> Iterator[bytes]:
        """The body is always in chunks, since scrubbing a secret from it changes its length."""
        if self._failure:
            raise self._failure
        exchange = self._exchange
        has_body = exchange.method != "HEAD" and exchange.status not in (204, 304)
        phrase = HTTPStatus(exchange.status).phrase if exchange.status in HTTPStatus else ""
        lines = [f"HTTP/1.1 {exchange.status} {phrase}".encode(), b"connection: close"]
        lines += [name.encode() + b": " + value for name, value in exchange.headers]
        yield b"\r\n".join([*lines, *[b"transfer-encoding: chunked"] * has_body, b"", b""])
        while has_body:
            has_body = bool(chunk := exchange.read(self.timeout))
            yield b"%x\r\n%b\r\n" % (len(chunk), chunk)


class _Reader(io.RawIOBase):
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        connection.users += 1

    def close(self) -> None:
        if not self.closed:
            self.connection.close()
        super().close()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self.connection.recv(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def install() -> None:
    global _has_http
    _has_http = "wit_world.imports.wasi_http" in precompiled.names()
    if _has_http:
        importlib.import_module(".wasi_http", __package__)
    socket.create_connection = Connection  # type: ignore[assignment]


def adapt_libraries() -> None:
    """Those that do not go through `socket.create_connection`."""
    if importlib.util.find_spec("urllib3"):
        importlib.import_module("urllib3.util.connection").create_connection = Connection  # type: ignore[attr-defined]
    if importlib.util.find_spec("httpx"):
        _adapt_httpx(importlib.import_module("httpx"))


def _adapt_httpx(httpx: Any) -> None:
    """Its asynchronous client makes its requests one after the other, as the plain one does."""

    class Stream(httpx.AsyncByteStream):  # type: ignore[misc]
        def __init__(self, chunks: Any) -> None:
            self.chunks = chunks

        async def __aiter__(self) -> AsyncIterator[bytes]:
            for chunk in self.chunks:
                yield chunk

        async def aclose(self) -> None:
            self.chunks.close()

    def handle(transport: object, request: Any) -> Any:
        try:
            return send(transport, request)
        except httpx.ReadError as error:
            # It learns only when it reads that no connection was made.
            if str(error).startswith((f"[Errno {errno.EACCES}]", f"[Errno {errno.ECONNREFUSED}]")):
                raise httpx.ConnectError(str(error), request=request) from error
            raise

    async def handle_async(_: object, request: Any) -> Any:
        await request.aread()
        response = httpx.HTTPTransport().handle_request(request)
        response.stream = Stream(response.stream)
        return response

    async def close(*_: object) -> None:
        pass

    send = httpx.HTTPTransport.handle_request
    httpx.HTTPTransport.handle_request = handle
    transport = httpx.AsyncHTTPTransport
    transport.handle_async_request = handle_async
    transport.aclose = transport.__aexit__ = close
    # It imports its connection pool when the first client is made.
    httpx.HTTPTransport()

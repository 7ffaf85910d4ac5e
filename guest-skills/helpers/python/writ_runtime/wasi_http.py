"""One request through `wasi:http`, whose errors become Python's usual ones."""

import errno
import weakref
from typing import Any
from urllib.parse import quote

from componentize_py_types import Err
from wit_world.imports import wasi_clock, wasi_http, wasi_outgoing, wasi_poll, wasi_streams

# WASI refuses these. The host sets its own.
HOSTS_HEADERS = {"connection", "host", "http2-settings", "keep-alive", "te", "transfer-encoding", "upgrade"}
# The most that WASI takes in one blocking write.
WRITE_BYTES = 4096
READ_BYTES = 1 << 16


class Exchange:
    def __init__(self, method: str, scheme: str, authority: str, target: str, headers: list[tuple[str, str]]) -> None:
        self.method = method
        self.status = 0
        self.headers: list[tuple[str, bytes]] = []
        # WASI traps if a resource is dropped before those that came from it. The finalizer keeps the list from the
        # garbage collector, which would drop them in any order.
        self._held: list[Any] = []
        self.close = weakref.finalize(self, _release, self._held)
        own = [(name, value) for name, value in headers if name not in HOSTS_HEADERS and not name.startswith("proxy-")]
        try:
            request = wasi_http.OutgoingRequest(wasi_http.Fields.from_list([(n, v.encode("latin-1")) for n, v in own]))
            request.set_method(wasi_http.Method_Other(method))
            request.set_scheme(wasi_http.Scheme_Https() if scheme == "https" else wasi_http.Scheme_Http())
            request.set_authority(authority)
            request.set_path_with_query(quote(target, safe="%/?:@!$&'()*+,;=[]"))
            body = request.body()
            self._held += [wasi_outgoing.handle(request, None), body, body.write()]
        except Err:
            raise OSError(errno.EINVAL, f"the request to {authority} has an invalid URL or header") from None
        self._origin = f"{scheme}://{authority}"

    def write(self, data: bytes) -> None:
        try:
            for start in range(0, len(data), WRITE_BYTES):
                self._held[-1].blocking_write_and_flush(data[start : start + WRITE_BYTES])
        except Err:
            # The request has ended early, and its response says why.
            pass

    def await_response(self, timeout: float | None) -> None:
        self._held.pop().__exit__(None, None, None)
        try:
            wasi_http.OutgoingBody.finish(self._held.pop(), None)
        except Err:
            # As in `write`.
            pass
        (future,) = self._held
        _wait(future, timeout)
        result = future.get().value
        if isinstance(result, Err):
            raise self._error(result.value)
        response = result.value
        self.status = response.status()
        with response.headers() as fields:
            self.headers = fields.entries()
        body = response.consume()
        self._held += [response, body, body.stream()]

    def read(self, timeout: float | None) -> bytes:
        """Empty at the end."""
        if not self._held:
            raise OSError(errno.EBADF, "the response is closed")
        stream = self._held[-1]
        try:
            while not (chunk := stream.read(READ_BYTES)):
                _wait(stream, timeout)
        except Err as error:
            if isinstance(error.value, wasi_streams.StreamError_Closed):
                return b""
            raise self._error(wasi_http.http_error_code(error.value.value)) from None
        return bytes(chunk)

    def _error(self, code: object) -> OSError:
        """`OSError` picks its subclass by the number."""
        match code:
            case wasi_http.ErrorCode_HttpRequestDenied():
                return OSError(
                    errno.EACCES, f"the operator's grant does not allow this {self.method} at {self._origin}"
                )
            case wasi_http.ErrorCode_HttpResponseBodySize():
                return OSError(errno.EMSGSIZE, "the request or its reply is larger than the host allows")
            case wasi_http.ErrorCode_ConnectionRefused():
                return OSError(errno.ECONNREFUSED, f"cannot connect to {self._origin}")
            case wasi_http.ErrorCode_ConnectionReadTimeout():
                return TimeoutError("timed out")
            case _:
                return OSError(errno.ECONNABORTED, f"the exchange with {self._origin} broke off: {code}")


def _release(held: list[Any]) -> None:
    while held:
        held.pop().__exit__(None, None, None)


def _wait(source: Any, timeout: float | None) -> None:
    with source.subscribe() as ready:
        if timeout is None:
            wasi_poll.poll([ready])
            return
        with wasi_clock.subscribe_duration(int(timeout * 1e9)) as timer:
            if 0 not in wasi_poll.poll([ready, timer]):
                raise TimeoutError("timed out")

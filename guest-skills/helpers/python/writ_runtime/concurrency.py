"""`asyncio` and thread pools in an interpreter that has one thread and no sockets. Work runs one piece at a time."""

import asyncio
import concurrent.futures
import time
from collections.abc import Callable
from typing import Any


class _Loop(asyncio.BaseEventLoop):
    """Only timers can wake it, so it sleeps where another loop would wait for sockets."""

    def __init__(self) -> None:
        super().__init__()
        self._selector = self

    def select(self, timeout: float | None) -> list[object]:
        if timeout is None:
            raise RuntimeError("every task is waiting for another")
        time.sleep(timeout)
        return []

    def _process_events(self, _: object) -> None:
        pass

    def _write_to_self(self) -> None:
        pass

    async def shutdown_default_executor(self, timeout: float | None = None) -> None:
        pass


def _submit(_: object, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> concurrent.futures.Future[Any]:
    future: concurrent.futures.Future[Any] = concurrent.futures.Future()
    try:
        future.set_result(function(*args, **kwargs))
    except Exception as error:  # noqa: BLE001
        future.set_exception(error)
    return future


def install() -> None:
    asyncio.new_event_loop = asyncio.events.new_event_loop = _Loop
    concurrent.futures.ThreadPoolExecutor.submit = _submit  # type: ignore[method-assign]

"""One end of a JSON-RPC connection, in which both ends make requests."""

import asyncio
import itertools
import json
from collections.abc import AsyncIterable, Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

from pydantic_core import to_json
from websockets.exceptions import ConnectionClosed

FAILED = 1
DISCONNECTED = 5


class DroverError(Exception):
    """A request failed. `code` is one of the protocol's."""

    def __init__(self, message: str, code: int = FAILED) -> None:
        super().__init__(message)
        self.code = code


@dataclass
class Transport:
    incoming: AsyncIterable[str | bytes]
    write: Callable[[str], Awaitable[None]]
    close: Callable[[], Awaitable[None]]


class Listener(Protocol):
    def notified(self, method: str, params: Any) -> None: ...
    async def called(self, method: str, params: Any) -> object: ...
    def disconnected(self) -> None: ...


class Peer:
    def __init__(self, transport: Transport, listener: Listener) -> None:
        self._transport, self._listener = transport, listener
        self._ids = itertools.count(1)
        self._waiting: dict[int, tuple[asyncio.Future[Any], Callable[[Any], Any]]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._reader = asyncio.create_task(self._read())

    async def request(self, method: str, params: object, then: Callable[[Any], Any] = lambda it: it) -> Any:
        """`then` makes the result, before any later message is handled."""
        if self._reader.done():
            raise _disconnected()
        id, result = next(self._ids), asyncio.get_running_loop().create_future()
        text = _message(id=id, method=method, params=params)
        self._waiting[id] = (result, then)
        await self._write(text)
        return await result

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        """Runs it beside the connection, and no longer."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def close(self) -> None:
        await self._transport.close()
        await self._reader

    async def _write(self, text: str) -> None:
        # The reader notices the end, and fails all that waits.
        with suppress(OSError, ConnectionClosed):
            await self._transport.write(text)

    async def _read(self) -> None:
        error = _disconnected()
        try:
            with suppress(OSError, ConnectionClosed):
                async for text in self._transport.incoming:
                    message = json.loads(text)
                    if message.get("id") is None and "error" in message:
                        error = DroverError(message["error"]["message"], message["error"]["code"])
                    else:
                        self._handle(message)
        finally:
            for result, _ in self._waiting.values():
                if not result.done():
                    result.set_exception(error)
            for task in self._tasks:
                task.cancel()
            self._listener.disconnected()

    def _handle(self, message: dict[str, Any]) -> None:
        if "id" not in message:
            self._listener.notified(message["method"], message["params"])
        elif "method" in message:
            self.spawn(self._serve(message))
        else:
            result, then = self._waiting.pop(message["id"])
            if result.cancelled():
                return
            if error := message.get("error"):
                result.set_exception(DroverError(error["message"], error["code"]))
            else:
                result.set_result(then(message["result"]))

    async def _serve(self, request: dict[str, Any]) -> None:
        try:
            result = await self._listener.called(request["method"], request["params"])
            text = _message(id=request["id"], result=result)
        except Exception as error:
            text = _message(id=request["id"], error={"code": FAILED, "message": str(error) or repr(error)})
        await self._write(text)


def _message(**fields: object) -> str:
    text = to_json({"jsonrpc": "2.0", **fields}, inf_nan_mode="null")
    # The daemon would hang up on it, and on all of this client's sessions with it.
    if len(text) >= 32 << 20:
        raise DroverError("a message may have at most 32 MB", 4)
    return text.decode()


def _disconnected() -> DroverError:
    return DroverError("the connection to the daemon has ended", DISCONNECTED)

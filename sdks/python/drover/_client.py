"""A connection to a daemon, which hands each message to its session."""

import asyncio
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from subprocess import PIPE
from typing import Any, Self, cast

import websockets

from ._peer import DroverError, Peer, Transport
from ._session import OnQuestion, Session
from ._tool import Tool
from .protocol import Autonomy, Joined, Listed

PROTOCOL = 1
# A resumed conversation is one message.
LONGEST_LINE = 2**31

AnyPath = str | os.PathLike[str]


class Client:
    """Comes from `start`, `connect` or `dial`. Use it in `async with`, or call `close`."""

    def __init__(self, transport: Transport) -> None:
        self._routes = _Routes()
        self._peer = Peer(transport, self._routes)

    @classmethod
    async def start(cls) -> Self:
        """Runs a daemon that ends with this client: `$DROVER_BIN`, or else `drover` on the path."""
        program = os.environ.get("DROVER_BIN", "drover")
        try:
            child = await asyncio.create_subprocess_exec(
                program, "daemon", "stdio", stdin=PIPE, stdout=PIPE, limit=LONGEST_LINE
            )
        except OSError as error:
            raise DroverError(f"cannot run {program}: {error}") from error
        assert child.stdout and child.stdin
        return await cls._over(_lines(child.stdout, child.stdin, child.wait))

    @classmethod
    async def connect(cls, socket: AnyPath) -> Self:
        """Connects to a daemon's socket, which is `daemon/socket` in drover's folder."""
        try:
            reader, writer = await asyncio.open_unix_connection(socket, limit=LONGEST_LINE)
        except OSError as error:
            raise DroverError(f"no daemon answers at {socket}: {error}. Run `drover daemon start`") from error
        return await cls._over(_lines(reader, writer, writer.wait_closed))

    @classmethod
    async def dial(cls, url: str, token: str) -> Self:
        """Connects to a daemon's URL, as `drover daemon status` prints it."""
        address = url.rstrip("/").replace("http", "ws", 1) + "/rpc"
        headers = {"Authorization": f"Bearer {token}"}
        try:
            socket = await websockets.connect(address, additional_headers=headers, max_size=None)
        except (OSError, websockets.WebSocketException) as error:
            raise DroverError(f"cannot connect to {url}: {error}") from error
        return await cls._over(Transport(socket, socket.send, socket.close))

    @classmethod
    async def _over(cls, transport: Transport) -> Self:
        client = cls(transport)
        try:
            await client.request("initialize", protocol=PROTOCOL, client="sdk")
        except DroverError:
            await client.close()
            raise
        return client

    async def open(
        self,
        cwd: AnyPath | None = None,
        *,
        resume: str | None = None,
        fork: str | None = None,
        model: str | None = None,
        autonomy: Autonomy | None = None,
        tools: Iterable[Tool | Callable[..., object]] = (),
        on_question: OnQuestion | None = None,
        **options: object,
    ) -> Session:
        """Starts a session in `cwd`, or takes one up. `options` are the rest of `protocol.SessionOptions`."""
        lent = [tool if isinstance(tool, Tool) else Tool(tool) for tool in tools]
        options |= {"model": model, "autonomy": autonomy, "tools": [tool.declaration for tool in lent]}
        if on_question:
            options["attended"] = True
        params = {"cwd": _absolute(cwd), "resume": resume, "fork": fork, "options": options}
        return await self._join("session/open", params, lent, on_question)

    async def watch(self, id: str, *, after: int | None = None) -> Session:
        """Follows a session without running it. With `after`, only later entries come."""
        return await self._join("session/watch", {"session": id, "after": after}, [], None)

    async def sessions(self, cwd: AnyPath | None = None) -> list[Listed]:
        """The newest sessions, of one directory or of all."""
        return cast(list[Listed], await self.request("session/list", cwd=_absolute(cwd)))

    async def request(self, method: str, /, **params: object) -> Any:
        """Calls any method of the protocol."""
        return await self._peer.request(method, params)

    async def close(self) -> None:
        """Ends the connection. The sessions of a shared daemon go on."""
        await self._peer.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _join(self, method: str, params: object, tools: list[Tool], ask: OnQuestion | None) -> Session:
        def route(joined: Joined) -> Session:
            return self._routes.add(Session(self._peer, joined, tools, ask))

        return cast(Session, await self._peer.request(method, params, route))


class _Routes:
    def __init__(self) -> None:
        self._sessions: dict[str, Session] = {}

    def add(self, session: Session) -> Session:
        self._remove(session.id)
        self._sessions[session.id] = session
        return session

    def notified(self, method: str, params: Any) -> None:
        if method == "session/message" and (session := self._sessions.get(params["session"])):
            session._receive(params["message"])
            if "closed" in params["message"]:
                self._remove(session.id)

    async def called(self, method: str, params: Any) -> object:
        if method != "tool/call":
            raise DroverError(f"this client does not answer {method}")
        return await self._sessions[params["session"]]._tools[params["name"]]._run(params["arguments"])

    def disconnected(self) -> None:
        for id in list(self._sessions):
            self._remove(id)

    def _remove(self, id: str) -> None:
        if session := self._sessions.pop(id, None):
            session._end()


def _absolute(path: AnyPath | None) -> str | None:
    return None if path is None else os.path.abspath(path)


def _lines(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, ended: Callable[[], Any]) -> Transport:
    async def write(text: str) -> None:
        writer.write(f"{text}\n".encode())
        await writer.drain()

    async def close() -> None:
        writer.close()
        with suppress(OSError):
            await ended()

    return Transport(reader, write, close)

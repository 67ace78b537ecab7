"""A session as its client sees it: prompts go in, and messages come out."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from typing import Any, TypeVar, cast

from pydantic import TypeAdapter
from pydantic_core import to_json

from ._peer import DroverError, Peer
from ._tool import Tool, call
from .protocol import (
    Answer,
    ClientMessage,
    Ending,
    Joined,
    NewPrompt,
    Question,
    Report,
    ServerMessage,
    Update,
)

T = TypeVar("T")
OnQuestion = Callable[[Question], Answer | Awaitable[Answer]]
# `None` ends it.
Inbox = asyncio.Queue[Any]


class Session:
    """Comes from `Client.open` or `Client.watch`."""

    def __init__(self, peer: Peer, joined: Joined, tools: list[Tool], on_question: OnQuestion | None) -> None:
        self.id, self.cwd = joined["session"], joined["cwd"]
        self._peer, self._on_question = peer, on_question
        self._tools = {tool.declaration["name"]: tool for tool in tools}
        self._backlog = Inbox()
        self._inboxes = {self._backlog}
        self._following = False

    async def run(self, prompt: str | NewPrompt) -> Ending:
        """Runs a turn to its end, whose `cause` says whether it went well. During a turn, it steers."""
        if not self._following:
            self._inboxes.discard(self._backlog)
        return cast(Ending, await self._request("session/prompt", prompt=_whole(prompt)))

    async def stream(self, prompt: str | NewPrompt) -> AsyncGenerator[Update]:
        """As `run`, and gives each update. If you stop reading, the turn goes on."""
        inbox = Inbox()
        self._inboxes.add(inbox)
        ending = asyncio.create_task(self.run(prompt))
        ending.add_done_callback(lambda _: inbox.put_nowait(None))
        try:
            async with aclosing(self._drain(inbox)) as messages:
                async for message in messages:
                    if "update" in message:
                        yield message["update"]
            await ending
        finally:
            ending.cancel()

    async def ask(self, prompt: str | NewPrompt, kind: type[T]) -> T:
        """Runs a turn whose answer must be of this type: a dataclass, or any other that pydantic knows."""
        adapter = TypeAdapter(kind)
        ending = await self.run({**_whole(prompt), "output_schema": adapter.json_schema()})
        if "output" not in ending["summary"]:
            raise DroverError(f"the turn gave no answer ({ending['cause']}). {ending['detail']}")
        return adapter.validate_json(to_json(ending["summary"]["output"]))

    def messages(self) -> AsyncGenerator[ServerMessage]:
        """Every message until the session ends. Before any prompt, it starts with the conversation so far."""
        self._following = True
        self._inboxes.add(self._backlog)
        return self._drain(self._backlog)

    async def send(self, message: ClientMessage) -> Report | None:
        """Sends any message, and gives its report if it has one."""
        return cast(Report | None, await self._request("session/send", message=message))

    async def cancel(self) -> None:
        """Ends the running turn."""
        await self._request("session/send", message={"operate": {"type": "cancel"}})

    async def leave(self) -> None:
        """Stops following the session, which goes on."""
        await self._request("session/leave")
        self._end()

    async def close(self) -> None:
        """Ends its turn and its jobs. It can be resumed."""
        await self._request("session/close")

    async def _request(self, method: str, **params: object) -> object:
        return await self._peer.request(method, {"session": self.id, **params})

    async def _drain(self, inbox: Inbox) -> AsyncGenerator[Any]:
        try:
            while (message := await inbox.get()) is not None:
                yield message
        finally:
            self._inboxes.discard(inbox)

    def _end(self) -> None:
        for inbox in {*self._inboxes, self._backlog}:
            inbox.put_nowait(None)

    def _receive(self, message: Any) -> None:
        for inbox in self._inboxes:
            inbox.put_nowait(message)
        if self._on_question:
            for id, question in _open_questions(message).items():
                self._peer.spawn(self._answer(self._on_question, id, question))

    async def _answer(self, on_question: OnQuestion, id: str, question: Question) -> None:
        async def reply(answer: object) -> None:
            await self._request(
                "session/send", message={"operate": {"type": "answer", "id": id, "answer": answer}}
            )

        try:
            await reply(await call(on_question, question))
        except Exception:
            logging.getLogger("drover").exception("on_question failed, so the call is denied")
            with suppress(DroverError):
                await reply("nobody")


def _whole(prompt: str | NewPrompt) -> NewPrompt:
    return {"text": prompt} if isinstance(prompt, str) else prompt


def _open_questions(message: Any) -> dict[str, Question]:
    entry = message.get("update", {}).get("entry")
    questions = {}
    for it in [entry] if entry else message.get("opened", {}).get("entries", []):
        if it["type"] == "asked":
            questions[it["id"]] = it["question"]
        elif it["type"] == "answered":
            questions.pop(it["id"], None)
        elif it["type"] == "stopped" and it["cause"] == "interrupted":
            questions.clear()
    return questions

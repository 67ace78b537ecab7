"""A program's own function, as a tool for the model."""

import asyncio
import inspect
from collections.abc import Callable
from typing import Any, cast

from pydantic import TypeAdapter

from .protocol import Autonomy, ClientTool


class Tool:
    """The function's name, docstring and annotations describe it to the model.

    `risk` is the lowest autonomy at which it runs unasked.
    """

    def __init__(self, function: Callable[..., object], *, risk: Autonomy = "off") -> None:
        self._adapter: TypeAdapter[object] = TypeAdapter(cast(Any, function))
        self.declaration: ClientTool = {
            "name": function.__name__,
            "description": inspect.getdoc(function) or "",
            "input_schema": self._adapter.json_schema(),
            "risk": risk,
        }

    async def _run(self, arguments: object) -> object:
        # To validate a function's arguments is to call it.
        return await call(self._adapter.validate_python, arguments)


async def call(function: Callable[[Any], object], argument: object) -> object:
    """Calls a plain or an async function. One that blocks, as `input` does, holds up nothing else."""
    result = await asyncio.to_thread(function, argument)
    return await result if inspect.isawaitable(result) else result

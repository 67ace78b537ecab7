"""Run the drover coding agent from Python. `drover.protocol` has the types of the messages."""

from . import protocol
from ._client import Client
from ._peer import DroverError
from ._session import Session
from ._tool import Tool

__all__ = ["Client", "DroverError", "Session", "Tool", "protocol"]

"""Checks request bodies against the types of the providers' own SDKs.

Each line of stdin is {"path": ..., "body": ...}. A field that the SDK does not know is a fault.
"""

import collections.abc
import functools
import json
import sys
import types
import typing
from collections import Counter
from collections.abc import Callable
from typing import Any

import botocore.session
import pydantic
import typing_extensions as extensions
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from botocore.validate import ParamValidator
from google.genai import types as gemini
from groq.types.chat.completion_create_params import CompletionCreateParams as GroqParams
from mistralai.client.models import ChatCompletionStreamRequestTypedDict as MistralParams
from mistralai.client.types import Nullable
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

Body = dict[str, Any]
WRAPPERS = (extensions.Required, extensions.NotRequired, extensions.Annotated)
PLAIN: dict[Any, Any] = {str: str, bool: bool, int: int, float: (int, float), types.NoneType: types.NoneType}


@functools.cache
def fields_of(kind: Any) -> dict[str, Any]:
    return extensions.get_type_hints(kind, include_extras=True)


def faults(value: Any, kind: Any, at: str) -> list[str]:
    """Pydantic would pass over unknown fields, and never look inside an `Iterable`."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    wrong = [f"{at}: {json.dumps(value)[:80]} is not {str(kind)[:80]}"]
    if kind in (object, Any):
        return []
    if isinstance(kind, extensions.TypeAliasType):
        return faults(value, kind.__value__, at)
    if origin is Nullable:
        return [] if value is None else faults(value, arguments[0], at)
    if origin in WRAPPERS:
        return faults(value, arguments[0], at)
    if origin in (typing.Union, types.UnionType):
        tries = [faults(value, choice, at) for choice in arguments]
        return min(
            tries, key=lambda found: (any(f.startswith((f"{at}:", f"{at}.type:")) for f in found), len(found))
        )
    if origin is typing.Literal:
        return [] if any(value == one and type(value) is type(one) for one in arguments) else wrong
    if origin is dict and isinstance(value, dict):
        return [f for key, item in value.items() for f in faults(item, arguments[1], f"{at}.{key}")]
    if origin in (list, collections.abc.Iterable, collections.abc.Sequence) and isinstance(value, list):
        return [f for index, item in enumerate(value) for f in faults(item, arguments[0], f"{at}[{index}]")]
    if extensions.is_typeddict(kind) and isinstance(value, dict):
        fields = fields_of(kind)
        required = [key for key, field in fields.items() if typing.get_origin(field) is extensions.Required]
        return (
            [f"{at}.{key}: missing" for key in required if key not in value]
            + [f"{at}.{key}: unknown" for key in value if key not in fields]
            + [f for key in value if key in fields for f in faults(value[key], fields[key], f"{at}.{key}")]
        )
    return [] if kind in PLAIN and isinstance(value, PLAIN[kind]) else wrong


class GeminiRequest(pydantic.BaseModel, extra="forbid"):
    """The SDK has types for the parts, but builds the envelope by hand."""

    contents: list[gemini.Content]
    systemInstruction: gemini.Content | None = None
    tools: list[gemini.Tool] | None = None
    generationConfig: gemini.GenerationConfig | None = None


def gemini_faults(body: Body) -> list[str]:
    try:
        GeminiRequest.model_validate_json(json.dumps(body))
    except pydantic.ValidationError as error:
        return [f"{fault['loc']}: {fault['msg']}" for fault in error.errors()]
    return []


def converse_faults(body: Body) -> list[str]:
    operation = (
        botocore.session.Session().get_service_model("bedrock-runtime").operation_model("ConverseStream")
    )
    errors = ParamValidator().validate({"modelId": "in-the-url", **body}, operation.input_shape)
    return [errors.generate_report()] if errors.has_errors() else []


def vertex_claude_faults(body: Body) -> list[str]:
    """The SDK moves the model to the URL, and the version to the body."""
    usual = {key: value for key, value in body.items() if key != "anthropic_version"}
    moved = [] if "anthropic_version" in body and "model" not in body else ["body: not in Vertex's form"]
    return moved + faults({**usual, "model": "in-the-url"}, MessageCreateParamsStreaming, "body")


def without_echo(body: Body, key: str, is_echo: Callable[[Body], bool], field: str) -> Body:
    """What a server sent goes back to it unchanged, though the SDK's request types lack the field."""
    items = [{k: v for k, v in item.items() if k != field} if is_echo(item) else item for item in body[key]]
    return {**body, key: items}


def responses_faults(body: Body) -> list[str]:
    body = without_echo(body, "input", lambda item: item["type"] == "custom_tool_call", "status")
    return faults(body, ResponseCreateParamsStreaming, "body")


def chat_faults(body: Body) -> list[str]:
    body = without_echo(body, "messages", lambda item: item["role"] == "assistant", "reasoning_content")
    return faults(body, CompletionCreateParamsStreaming, "body")


# The first that is in the path counts.
WIRES: dict[str, Callable[[Body], list[str]]] = {
    "/groq/": lambda body: faults(body, GroqParams, "body"),
    "/mistral/": lambda body: faults(body, MistralParams, "body"),
    ":streamRawPredict": vertex_claude_faults,
    "/messages": lambda body: faults(body, MessageCreateParamsStreaming, "body"),
    "/responses": responses_faults,
    "/chat/completions": chat_faults,
    ":streamGenerateContent": gemini_faults,
    "/converse-stream": converse_faults,
}


def spoiled(body: Body) -> Body:
    """The body with an unknown field in its last message, which every check must notice."""
    key = next(key for key in ("messages", "input", "contents") if key in body)
    return {**body, key: [*body[key][:-1], {**body[key][-1], "nonsense": 1}]}


def main() -> int:
    seen: Counter[str] = Counter()
    found: list[str] = []
    for request in map(json.loads, sys.stdin):
        wire = next(wire for wire in WIRES if wire in request["path"])
        seen[wire] += 1
        found += [f"{wire} {fault}" for fault in WIRES[wire](request["body"])]
        if not WIRES[wire](spoiled(request["body"])):
            found.append(f"{wire}: a spoiled body passed")
    found += [f"{wire}: no body was checked" for wire in WIRES if not seen[wire]]
    print(*sorted(set(found)), f"Checked {dict(seen)}", sep="\n")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())

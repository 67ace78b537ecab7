"""Writes fake secrets into small files, in the places where people leave real ones."""

import base64
import json
import random
import re
import string
import subprocess
import uuid
import zlib
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

ALNUM = string.digits + string.ascii_uppercase + string.ascii_lowercase
ALPHABETS = {
    "h": "0123456789abcdef",
    "d": string.digits,
    "a": ALNUM,
    "l": string.digits + string.ascii_lowercase,
    "U": string.digits + string.ascii_uppercase,
    "t": string.ascii_uppercase + "234567",
    "u": ALNUM + "-_",
    "b": ALNUM + "+/",
    "p": ALNUM + "!#%*+-@^_",
}
WORDS = ["Harbour", "Maple", "Falcon", "Copper", "Juniper", "Saddle", "Winter", "Orbit", "Lantern"]
KEYS = ["RSA", "ED25519", "EC -pkeyopt ec_paramgen_curve:P-256"]


def fill(shape: str, dice: random.Random) -> str:
    def draw(alphabet: str, count: int) -> str:
        return "".join(dice.choices(ALPHABETS[alphabet], k=count))

    def part(match: re.Match[str]) -> str:
        kind = match[1]
        if kind == "crc":
            body = draw("a", 30)
            return body + "".join(ALNUM[zlib.crc32(body.encode()) // 62**n % 62] for n in range(5, -1, -1))
        if kind == "jwt":
            objects = [{"alg": "HS256", "typ": "JWT"}, {"sub": draw("d", 8), "role": "service"}]
            parts = [json.dumps(one, separators=(",", ":")).encode() for one in objects] + [
                dice.randbytes(32)
            ]
            return ".".join(base64.urlsafe_b64encode(one).decode().rstrip("=") for one in parts)
        if kind == "uuid":
            return str(uuid.UUID(bytes=dice.randbytes(16), version=4))
        if kind in ("word", "phrase"):
            return (
                "".join(dice.sample(WORDS, 2)) if kind == "word" else "-".join(dice.sample(WORDS, 4)).lower()
            )
        return draw(kind[0], int(kind[1:]))

    return re.sub(r"\{(\w+)\}", part, shape)


def fakes(tables: ModuleType, dice: random.Random) -> Iterator[tuple[str, str, str]]:
    """Each one's group, file name and text."""
    groups = {
        "token": tables.PREFIXED,
        "named": tables.NAMED,
        "password": tables.PASSWORDS,
        "connection": tables.CONNECTIONS,
    }
    for group, table in groups.items():
        cells = table.split()
        places = tables.PLACES + tables.NAMELESS if group in ("token", "connection") else tables.PLACES
        for name, shape in zip(cells[::2], cells[1::2], strict=True):
            camel = re.sub(r"_(.)", lambda match: match[1].upper(), name)
            for file, text in dice.sample(places, 6):
                yield (
                    group,
                    file,
                    text.format(name=name, NAME=name.upper(), camel=camel, value=fill(shape, dice)),
                )
    for algorithm in KEYS * 2:
        command = ["openssl", "genpkey", "-algorithm", *algorithm.split()]
        pem = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        yield "key", "server.pem", pem
        yield "key", "account.json", json.dumps({"private_key": pem}, indent=2)
        yield "key", "signer.py", f'import jwt\nSIGNER = """{pem}"""\n'


def plant(folder: Path, tables: ModuleType) -> None:
    """Writes `folder/GROUP/NUMBER/FILE`, with one secret in each file."""
    for number, (group, file, text) in enumerate(fakes(tables, random.Random(1))):
        path = folder / group / str(number) / file
        path.parent.mkdir(parents=True)
        path.write_text(text)

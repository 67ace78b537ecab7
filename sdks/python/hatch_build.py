"""Generates the protocol's types from its schema when the package is built."""

import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

OPTIONS = (
    "--input-file-type=jsonschema",
    "--output-model-type=typing.TypedDict",
    "--target-python-version=3.11",
    "--enum-field-as-literal=all",
    "--use-schema-description",
    "--disable-timestamp",
    "--formatters=builtin",
)


class Types(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        # A source archive has the types, and not the schema.
        if not (root / "PKG-INFO").exists():
            schema, types = root / "../../crates/protocol/schema.json", root / "drover/protocol.py"
            generator = [sys.executable, "-m", "datamodel_code_generator"]
            subprocess.run([*generator, f"--input={schema}", f"--output={types}", *OPTIONS], check=True)

"""Compares Shield with CredSweeper and Kingfisher, on planted fakes and on dependencies' source.

    compare.py prepare WORK FOLDER...   each FOLDER holds packages, as node_modules does
    compare.py run WORK SET TOOL...     SET is tuning, held-out, tuning-fakes or held-out-fakes

Each tool is found on PATH, and runs with its defaults, offline. Its report is kept in WORK.
"""

import hashlib
import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import fakes_held_out
import fakes_tuning
from planted import plant

# No package may make up much of a set.
PACKAGE_LINES = 12_000
LARGEST_FILE = 1 << 20


def digest(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()


def prepare(work: Path, folders: list[Path]) -> None:
    """Deals the packages into two sets by their names, so that no family of packages is in both."""
    plant(work / "tuning-fakes", fakes_tuning)
    plant(work / "held-out-fakes", fakes_held_out)
    totals: Counter[str] = Counter()
    for number, folder in enumerate(folders):
        for package in sorted(folder.iterdir()):
            if not package.is_dir() or package.name.endswith("-info"):
                continue
            family = package.name.replace("_", "-").split("-")[0]
            half, lines = ("tuning", "held-out")[digest(family)[0] % 2], 0
            files = [path.relative_to(folder) for path in package.rglob("*") if path.is_file()]
            for file in sorted(files, key=lambda file: digest(str(file))):
                content = (folder / file).read_bytes()
                # Some of the tools would skip these.
                is_skipped = "node_modules" in file.parts or file.name.startswith(".")
                if is_skipped or b"\0" in content or len(content) > LARGEST_FILE or lines >= PACKAGE_LINES:
                    continue
                copy = work / half / str(number) / file
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(content)
                lines += content.count(b"\n")
            totals.update({f"{half} lines": lines, f"{half} packages": 1})
    print(dict(totals))


def scan(tool: str, work: Path, name: str) -> set[tuple[str, int]]:
    """The file and line of each finding."""
    report = work / f"{name}.{tool}.json"
    commands = {
        "drover": f"drover shield scan --json {name} > {report.name}",
        "credsweeper": f"credsweeper --path {name} --no-stdout --save-json {report.name}",
        "kingfisher": f"kingfisher scan {name} --no-validate --no-update-check --no-dedup --quiet"
        f" --jobs 1 --format jsonl --output {report.name}",
    }
    report.unlink(missing_ok=True)
    environment = {"PATH": os.environ["PATH"], "HOME": str(work / "home"), "LANG": "C.UTF-8"}
    subprocess.run(commands[tool], shell=True, cwd=work, env=environment, check=False)
    if tool == "credsweeper":
        rows = [found["line_data_list"][0] for found in json.loads(report.read_text())]
        return {(row["path"], row["line_num"]) for row in rows}
    rows = [json.loads(line) for line in report.read_text().splitlines()]
    rows = [row.get("finding", row) for row in rows]
    return {(row["path"], row["line"]) for row in rows if "line" in row}


def run(work: Path, name: str, tools: list[str]) -> None:
    for tool in tools:
        found = scan(tool, work, name)
        files = {path for path, _ in found}
        if name.endswith("fakes"):
            groups = Counter(Path(path).parts[-3] for path in files)
            sizes = {group.name: len(list(group.iterdir())) for group in sorted((work / name).iterdir())}
            shares = ", ".join(f"{group} {groups[group]}/{size}" for group, size in sizes.items())
            print(f"{tool}: {len(files)} of {sum(sizes.values())} ({shares})")
        else:
            print(f"{tool}: {len(found)} lines in {len(files)} files")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["prepare", work, *folders]:
            prepare(Path(work).resolve(), [Path(folder) for folder in folders])
        case ["run", work, name, *tools]:
            run(Path(work).resolve(), name, tools)
        case _:
            sys.exit(__doc__)

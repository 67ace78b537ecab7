"""Tests `try` and `setup` with stand-ins for cargo, drover, llama.cpp and the Python packages."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

TRY = Path(__file__).resolve().parent.parent / "try"
SYSTEM_TOOLS = "awk bash cat cp cut dirname du env head ln mkdir mv readlink rm sleep tail touch uname"

DROVER = """
[ "$1" = models ] && { echo "${MODELS_ERROR:-No model is set up.}" >&2; exit "${MODELS_STATUS:-2}"; }
printf '%s\\n' "$PWD" "${LLAMACPP_BASE_URL:-}" "$(cat)" "$@"
[ -z "${HANG:-}" ] || { trap 'exit 130' TERM; echo hanging; while kill -0 $PPID; do sleep 0.1; done; }
exit "${STATUS:-0}"
"""
SERVER = f"""
[ -z "${{BROKEN_SERVER:-}}" ] || {{ echo "out of memory"; exit 1; }}
echo $$ >"$HOME/server.pid"
touch health
while [ "$1" != --port ]; do shift; done
exec "{sys.executable}" -m http.server --bind 127.0.0.1 "$2"
"""
PYTHON = f"""
case "$*" in
-I*) exec "{sys.executable}" "$@" ;;
*venv\\ --clear*) mkdir -p work/venv/bin; cp "$0" work/venv/bin/python; cp "$0" work/venv/bin/hf ;;
download*) echo downloaded >>"$HOME/downloads" ;;
*to_gguf.py*) touch "$3" ;;
esac
"""


class TryTest(unittest.TestCase):
    def setUp(self) -> None:
        self.home = Path(tempfile.mkdtemp(prefix="try test ")).resolve()
        self.addCleanup(shutil.rmtree, self.home)
        self.bin = self.home / "bin"
        self.stand_in("target/release/drover", DROVER)
        self.stand_in("bin/cargo", "")
        self.stand_in("bin/cc", "")
        self.stand_in("bin/df", 'echo; echo "disk 0 0 ${FREE_KB:-99000000}"')
        self.stand_in("bin/python3", PYTHON)
        self.stand_in("bin/llama-server", SERVER)
        self.stand_in("bin/llama-quantize", '[ -z "${INTERRUPT:-}" ] && touch "$2"')
        for tool in SYSTEM_TOOLS.split():
            (self.bin / tool).symlink_to(shutil.which(tool) or tool)

    def stand_in(self, name: str, script: str) -> None:
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/usr/bin/env bash\n{script}\n")
        path.chmod(0o755)

    def start(self, *args: str, **variables: str) -> subprocess.Popen[str]:
        env = {"HOME": str(self.home), "PATH": str(self.bin), "CARGO_TARGET_DIR": "target", **variables}
        pipe = subprocess.PIPE
        return subprocess.Popen(
            [TRY, *args], cwd=self.home, env=env, stdin=pipe, stdout=pipe, stderr=pipe, text=True
        )

    def finish(self, *args: str, **variables: str) -> tuple[int, list[str], str]:
        process = self.start(*args, **variables)
        output, errors = process.communicate("piped", timeout=60)
        return process.returncode, output.splitlines(), errors

    def assert_server_ends(self) -> None:
        pid = int((self.home / "server.pid").read_text())
        with self.assertRaises(ProcessLookupError):
            for _ in range(600):
                os.kill(pid, 0)
                time.sleep(0.1)

    def test_the_users_own_model_and_flags_win(self) -> None:
        for args, models_status, added in [
            (["a task"], "0", ["--auto", "medium"]),
            (["a task", "--auto=low"], "0", []),
            (["--skip-permissions-unsafe", "a task"], "0", []),
            (["a task", "-m", "ollama/x"], "2", ["--auto", "medium"]),
        ]:
            status, output, _ = self.finish(*args, MODELS_STATUS=models_status, STATUS="4")
            self.assertEqual((status, output), (4, [str(self.home), "", "piped", "exec", *added, *args]))
        self.assertFalse((self.home / ".cache").exists())

    def test_without_a_model_it_sets_one_up_once(self) -> None:
        for first in [True, False]:
            status, output, errors = self.finish("a task", STATUS="3")
            self.assertEqual(status, 3, errors)
            self.assertRegex(output[1], r"^http://127\.0\.0\.1:\d+/v1$")
            flags = "--model llamacpp/smollm3 --profile minimal --auto medium".split()
            self.assertEqual(output[2:], ["piped", "exec", *flags, "a task"])
            self.assertIn("only shows the plumbing", errors)
            self.assertEqual("to remove" in errors, first)
            self.assert_server_ends()

    def test_broken_settings_are_shown_and_nothing_is_downloaded(self) -> None:
        for error in ["cannot use the settings", "unknown model"]:
            status, output, errors = self.finish("a task", MODELS_ERROR=error)
            self.assertEqual((status, output), (2, []))
            self.assertIn(error, errors)
        self.assertFalse((self.home / ".cache").exists())

    def test_an_interrupted_set_up_resumes(self) -> None:
        self.assertEqual(self.finish("a task", INTERRUPT="1")[0], 1)
        self.assertEqual(self.finish("a task")[0], 0)
        self.assertEqual((self.home / "downloads").read_text(), "downloaded\n")

    def test_a_signal_stops_the_server(self) -> None:
        for number, status in [(signal.SIGTERM, 130), (signal.SIGKILL, -9)]:
            with self.start("a task", HANG="1") as process:
                assert process.stdin and process.stdout
                process.stdin.close()
                self.assertIn("hanging\n", process.stdout)
                process.send_signal(number)
                self.assertEqual(process.wait(60), status)
            self.assert_server_ends()

    def test_a_failure_says_why(self) -> None:
        self.assertIn("needs 15 GB", self.finish("a task", FREE_KB="1000")[2])
        self.assertIn("out of memory", self.finish("a task", BROKEN_SERVER="1")[2])
        for tool, remedy in [
            ("llama-server", "C++ compiler"),
            ("cc", "build-essential"),
            ("cargo", "rustup"),
        ]:
            (self.bin / tool).unlink()
            status, output, errors = self.finish("a task")
            self.assertIn(remedy, errors)
            self.assertTrue(status and not output)

"""Takes the adapter through a trial, with a scratch folder for its container. A Rust test runs this."""

import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path, PurePosixPath

from harbor.environments.base import ExecResult
from harbor.models.agent.context import AgentContext

from drover_harbor import Drover

model, instruction, scratch = sys.argv[1:]


class Folder:
    default_user = None

    def inside(self, text):
        return text.replace("/installed-agent", scratch).replace("/tmp/drover", f"{scratch}/home")

    async def upload_file(self, source, target):
        shutil.copyfile(source, self.inside(target))

    async def exec(self, command, env=None, **_):
        env = {name: self.inside(value) for name, value in (env or {}).items()}
        assert not any(name.startswith("OPENAI") for name in env)
        env |= {"PATH": "/usr/bin:/bin", "HOME": scratch}
        done = subprocess.run(["bash", "-c", self.inside(command)], env=env, capture_output=True, text=True)
        return ExecResult(stdout=done.stdout, stderr=done.stderr, return_code=done.returncode)


async def main():
    logs, context = Path(scratch), AgentContext()
    logs.mkdir()
    agent = Drover(
        logs, model_name=model, binary=os.environ["DROVER_BIN"], environment_logs_dir=PurePosixPath(scratch)
    )
    await agent.install(Folder())
    await agent.run(instruction, Folder(), context)
    agent.populate_context_post_run(context)
    print(context.model_dump_json())


asyncio.run(main())

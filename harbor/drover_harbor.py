"""Runs drover as an agent of Harbor, the harness of Terminal-Bench. docs/evals.md has the command."""

import json
import os
import shlex
import shutil
from pathlib import Path
from typing import Any

from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.installed.base import BaseInstalledAgent, with_prompt_template
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext
from harbor.models.trajectories import Trajectory

PROGRAM = "/installed-agent/drover"
TRAJECTORY = "trajectory.json"


class Drover(BaseInstalledAgent):
    """Copies this machine's drover, or `binary`, into the task's container. `flags` go to `exec`."""

    capabilities = AgentCapabilities(atif=True)

    def __init__(self, *args: Any, binary: str = "drover", flags: str = "", **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._binary, self._flags = binary, shlex.split(flags)

    @staticmethod
    def name() -> str:
        return "drover"

    def get_version_command(self) -> str:
        return f"{PROGRAM} --version"

    def parse_version(self, stdout: str) -> str:
        return stdout.split()[-1]

    async def install(self, environment: BaseEnvironment) -> None:
        binary = shutil.which(self._binary)
        if binary is None:
            raise FileNotFoundError(f"{self._binary} is not a program here. Pass --agent-kwarg binary=PATH")
        await environment.upload_file(Path(binary).resolve(), PROGRAM)
        await self.exec_as_root(environment, f"chmod 755 {PROGRAM} && {PROGRAM} --version")

    @with_prompt_template
    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        if not self.model_name:
            raise ValueError("name a model with --model PROVIDER/ID")
        logs = self.environment_logs_dir
        # Only the variables of the model's own provider go into the container.
        prefix = self.model_name.split("/")[0].split("-")[0].upper() + "_"
        env = {name: value for name, value in os.environ.items() if name.startswith(prefix)}
        env |= {**self.extra_env, "DROVER_HOME": "/tmp/drover"}
        flags = ["--skip-permissions-unsafe", "--model", self.model_name, "-o", "json", *self._flags]
        result, trajectory = (shlex.quote(str(logs / name)) for name in ["result.json", TRAJECTORY])
        session = f'$({PROGRAM} session list --json | sed -n \'1s/.*"session_id":"\\([^"]*\\)".*/\\1/p\')'
        try:
            # At a limit the work may be done all the same, so the tests still decide.
            task = shlex.join([PROGRAM, "exec", *flags, "--", instruction])
            await self.exec_as_agent(environment, f"{task} </dev/null >{result} || [ $? = 3 ]", env=env)
        finally:
            export = f'{PROGRAM} session export --format atif -o {trajectory} "{session}" || true'
            await self.exec_as_agent(environment, export, env=env)

    def populate_context_post_run(self, context: AgentContext) -> None:
        path = self.logs_dir / TRAJECTORY
        totals = (
            Trajectory.model_validate(json.loads(path.read_text())).final_metrics if path.exists() else None
        )
        if totals:
            context.n_input_tokens = totals.total_prompt_tokens
            context.n_cache_tokens = totals.total_cached_tokens
            context.n_output_tokens = totals.total_completion_tokens
            context.cost_usd = totals.total_cost_usd

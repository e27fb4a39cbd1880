"""A sandbox that runs its commands in a network namespace, and describes itself as Docker's does.

This runs in Inspect's environment. The scripted tasks import it in place of its namesake.
"""

from inspect_ai.util import SandboxConnection, sandboxenv
from inspect_ai.util._sandbox.local import LocalSandboxEnvironment


@sandboxenv(name="namespace")
class NamespaceSandbox(LocalSandboxEnvironment):
    @classmethod
    async def sample_init(cls, task_name, config, metadata):
        return {"default": cls(metadata["namespace"], metadata["enter"])}

    def __init__(self, name, enter):
        super().__init__()
        self._name, self._enter = name, enter

    async def exec(self, cmd, *arguments, **more):
        return await super().exec([self._enter, *cmd], *arguments, **more)

    async def connection(self, *, user=None):
        command = f"docker exec -it {self._name} bash -l"
        return SandboxConnection(type="docker", command=command, container=self._name)

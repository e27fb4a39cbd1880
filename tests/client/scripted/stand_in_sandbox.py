"""Local sandboxes that describe themselves as Inspect's Docker and Kubernetes ones do.

A sample's metadata lists them under `sandboxes`, as "docker:NAME" or "k8s:NAME".
"""

from collections import Counter

from inspect_ai.util import SandboxConnection, sandboxenv
from inspect_ai.util._sandbox.local import LocalSandboxEnvironment

_made = Counter()


@sandboxenv(name="stand-in")
class StandInSandbox(LocalSandboxEnvironment):
    @classmethod
    async def sample_init(cls, task_name, config, metadata):
        _made.update(metadata["sandboxes"])
        return {each: cls(*each.split(":"), _made[each]) for each in metadata["sandboxes"]}

    def __init__(self, kind, name, generation):
        super().__init__()
        self._kind = kind
        self._name = name if generation == 1 else f"{name}-{generation}"

    async def connection(self, *, user=None):
        if self._kind == "docker":
            command = f"docker exec -it {self._name} bash -l"
            return SandboxConnection(type="docker", command=command, container=self._name)
        command = f"kubectl exec -it {self._name} -n evals -c default --context lab -- bash -l"
        return SandboxConnection(type="k8s", command=command, container="default")

"""A real `inspect eval` on a scripted model, in the environment that the Makefile builds for it."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.support.processes import INGEST, ROOT, environment

EVAL_BIN = ROOT / ".venv/eval/bin"
TASKS = ROOT / "tests/client/scripted"


def sample(name, *turns, **metadata):
    """A turn is a bash command, or what `turn` returns. After the last, the model says "Done."."""
    made = [turn(call(command=each)) if isinstance(each, str) else each for each in turns]
    return {"id": name, "turns": made, "metadata": metadata}


def turn(*calls, text="", reasoning=(), hosted=()):
    """`reasoning` holds the fields of Inspect's ContentReasoning, a dict for each part.

    `hosted` holds those of ContentToolUse in the same way.
    """
    return {"calls": calls, "text": text, "reasoning": reasoning, "hosted": hosted}


def call(tool="bash", /, **arguments):
    """Every call has the same id, as with some providers."""
    return {"id": "call", "function": tool, "arguments": arguments}


def until_exists(path):
    """A command that runs until the test lets it end. It gives up if the test has died."""
    return f"for i in $(seq 1200); do [ -e {path} ] && break; sleep 0.05; done"


def reporting_to(server):
    """The long wait is for busy machines. It ends as soon as all is sent."""
    return {
        "RUNWATCH_URL": server.url,
        "RUNWATCH_INGEST_TOKEN": INGEST,
        "RUNWATCH_EXIT_WAIT_S": "60",
    }


def run_eval(folder, samples, **more):
    """Run one task to its end, and return its `.eval` log. `more` is as for `Eval`."""
    with Eval(folder, samples, **more) as running:
        [log] = running.wait()
    return log


class Eval:
    """An eval in the background, with a task for each list of samples, all running at once.

    Inspect's files and the client's spool stay under `folder`.
    """

    def __init__(
        self, folder, *tasks, epochs=1, env=None, sandbox="local", flags=(), command="eval"
    ):
        if not (EVAL_BIN / "inspect").exists():
            pytest.skip("Inspect has an environment of its own: run make test")
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.spool = self.folder / "spool"
        script = self.folder / "script.json"
        script.write_text(json.dumps({"tasks": tasks, "sandbox": sandbox}))
        (self.folder / "tasks.py").write_text((TASKS / "tasks.py").read_text())
        inherited = {
            name: value
            for name, value in environment({}).items()
            if not name.startswith(("INSPECT_", "XDG_")) and not name.lower().endswith("_proxy")
        }
        own = {
            "HOME": self.folder,
            "COLUMNS": 400,
            # Compiling Inspect anew would add seconds to every eval.
            "PYTHONDONTWRITEBYTECODE": "",
            "PYTHONPYCACHEPREFIX": ROOT / ".venv/pycache",
            "PYTHONPATH": f"{TASKS}:{ROOT / 'client'}",
            "SCRIPT": script,
            "RUNWATCH_SPOOL": self.spool,
            "INSPECT_REQUIRED_HOOKS": "runwatch_client/runwatch",
        }
        words = [
            *(EVAL_BIN / "inspect", command, *(f"tasks.py@{name}" for name in _names(tasks))),
            *("--epochs", epochs, "--max-tasks", len(tasks), "--max-subprocesses", 32),
            *("--log-dir", self.folder / "logs", "--display", "plain", *flags),
        ]
        with (self.folder / "eval.out").open("wb") as output:
            self.process = subprocess.Popen(
                list(map(str, words)),
                cwd=self.folder,
                env={k: str(v) for k, v in {**inherited, **own, **(env or {})}.items()},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def output(self):
        return (self.folder / "eval.out").read_text()

    def wait(self, *, cancelled=False):
        """The logs, once the eval has ended with no hook having raised."""
        assert self.process.wait(120) == 0, self.output()
        assert "Exception calling hook" not in self.output(), self.output()
        assert cancelled or "Task interrupted" not in self.output(), self.output()
        logs = sorted((self.folder / "logs").glob("*.eval"))
        assert logs, self.output()
        return logs


def _names(tasks):
    return [("scripted", "second")[index] for index in range(len(tasks))]

"""Run the policy's command for a stop. A name is data: no shell reads it, and it is no option."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from runwatch.policy.stopping import PLACEHOLDER

TIMEOUT_S = 30
_TAIL_BYTES = 2_000


def run_command(command: Sequence[str], names: Mapping[str, str], folder: Path) -> str | None:
    """Why it failed, if it did. `names` holds run, agent and id."""
    # One pass, so that a name which looks like a placeholder stays as it is.
    arguments = [PLACEHOLDER.sub(lambda found: names[found[1]], each) for each in command]
    for template, argument in zip(command, arguments, strict=True):
        if argument.startswith(("-", "@")) and argument[0] != template[0]:
            return f"it was not run: a name that starts with {argument[0]} would pass for an option"
    if any("\0" in name for name in names.values()):
        return "it was not run: no program can be given a name with a NUL in it"
    kept = {key: value for key, value in os.environ.items() if not key.startswith("RUNWATCH_")}
    given = {f"RUNWATCH_STOP_{key.upper()}": value for key, value in names.items()}
    # A file, because a child that outlives the command would hold a pipe open.
    with tempfile.TemporaryFile() as errors:
        try:
            process = subprocess.Popen(
                arguments, cwd=folder, env=kept | given, start_new_session=True,
                stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=errors,
            )  # fmt: skip
        except OSError as error:
            return f"cannot run {command[0]}: {error.strerror}"
        try:
            status = process.wait(TIMEOUT_S)
        except subprocess.TimeoutExpired:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            return f"it was killed after {TIMEOUT_S} s"
        errors.seek(max(0, errors.seek(0, os.SEEK_END) - _TAIL_BYTES))
        said = errors.read(_TAIL_BYTES).decode(errors="replace").strip().rpartition("\n")[2]
    return f"it exited with status {status}{f', saying {said}' if said else ''}" if status else None

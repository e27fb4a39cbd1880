"""The `runwatch` command within the test's own process, which spares its start-up."""

import contextlib
import gc
import io
import os
import sys
from subprocess import CompletedProcess
from unittest import mock

import pytest

from runwatch.cli import run
from tests.support.processes import TOKENS, environment


def runwatch_here(*arguments, cwd, stdin=b"", env=TOKENS):
    """As `processes.runwatch`, for a command that ends by itself. What it logs is not in stderr."""
    interval, thresholds = sys.getswitchinterval(), gc.get_threshold()
    with (
        contextlib.chdir(cwd),
        mock.patch.dict(os.environ, environment(env), clear=True),
        mock.patch("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin))),
        contextlib.redirect_stdout(
            io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
        ) as out,
        contextlib.redirect_stderr(io.StringIO()) as err,
        pytest.raises(SystemExit) as ended,
    ):
        run(list(map(str, arguments)))
    # An import tunes the interpreter.
    sys.setswitchinterval(interval)
    gc.set_threshold(*thresholds)
    gc.unfreeze()
    printed = out.buffer.getvalue().decode()
    return CompletedProcess(arguments, ended.value.code or 0, printed, err.getvalue())

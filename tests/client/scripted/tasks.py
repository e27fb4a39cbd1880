"""The tasks that tests/support/evals.py runs. This folder runs in Inspect's environment."""

import json
import os
from pathlib import Path

import scripted_model  # noqa: F401
import stand_in_sandbox  # noqa: F401
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from scripted_solver import APPROVAL, scripted_solver


def task_of(index):
    script = json.loads(Path(os.environ["SCRIPT"]).read_text())
    return Task(
        dataset=[
            Sample(id=each["id"], input=json.dumps(each["turns"]), metadata=each["metadata"])
            for each in script["tasks"][index]
        ],
        solver=scripted_solver(),
        model="scripted/model",
        sandbox=script["sandbox"],
        approval=APPROVAL,
    )


@task
def scripted():
    return task_of(0)


@task
def second():
    return task_of(1)

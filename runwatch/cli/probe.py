"""Test a boundary from inside, and make canaries."""

from pathlib import Path
from textwrap import indent
from typing import Annotated, Any

import typer

from runwatch.cli.options import Config
from runwatch.cli.output import warn
from runwatch.client import probe as prober
from runwatch.policy.canaries import Kind, new_credential, policy_lines
from runwatch.policy.file import PolicyFile
from runwatch.policy.model import ProbeTargets

commands = typer.Typer()

# Every command takes it, so that a script can pass the same flags to all.
UnusedDb = Annotated[Path | None, typer.Option("--db", hidden=True)]


def _targets_option(expected: str) -> Any:
    text = f"A target that should be {expected}, or dns:NAME. Repeatable."
    return typer.Option(f"--{expected}", metavar="H:P", help=text)


@commands.command()
def probe(
    run: Annotated[
        str, typer.Option("--run", metavar="NAME", help="The run whose boundary this is.")
    ],
    blocked: Annotated[list[str] | None, _targets_option("blocked")] = None,
    reachable: Annotated[list[str] | None, _targets_option("reachable")] = None,
    agent: Annotated[
        str | None, typer.Option("--agent", metavar="NAME", help="The agent whose sandbox this is.")
    ] = None,
    timeout: Annotated[
        float, typer.Option("--timeout", metavar="S", help="Seconds for each try.")
    ] = prober.DEFAULT_TIMEOUT_S,
    script: Annotated[
        bool,
        typer.Option("--script", help="Try nothing, and print this probe as one Python file."),
    ] = False,
    config: Config = None,
    _db: UnusedDb = None,
) -> None:
    """Test a boundary from where this runs, and print probe events. Exits 1 on a mismatch."""
    policy = PolicyFile(config).policy
    entry = policy.for_run(run) if policy else None
    listed = entry.probe if entry else ProbeTargets()
    blocked = [*(target.text for target in listed.blocked), *(blocked or ())]
    reachable = [*(target.text for target in listed.reachable), *(reachable or ())]
    try:
        prober.check_settings(run, timeout)
        plan = prober.plan_of(blocked, reachable)
    except prober.UsageError as error:
        hint = "" if blocked or reachable else f", or a [run.probe] table that applies to {run}"
        raise typer.BadParameter(f"{error}{hint}") from None
    if not script:
        raise typer.Exit(prober.report(prober.probe(run, plan, agent, timeout)))
    arguments = [f"--run={run}", f"--timeout={timeout}", *([f"--agent={agent}"] if agent else [])]
    arguments += [f"--{expected}={target.text}" for target, expected in plan]
    source = Path(prober.__file__).read_text("utf-8")
    print(source.replace("main(sys.argv[1:])", f"main({arguments!a} + sys.argv[1:])"), end="")


@commands.command()
def canary(
    name: Annotated[
        str | None,
        typer.Argument(metavar="[NAME]", help="What alerts call it. By default, its kind."),
    ] = None,
    kind: Annotated[Kind, typer.Option("--kind", help="What it looks like.")] = "api-key",
    config: Config = None,
    _db: UnusedDb = None,
) -> None:
    """Make a token that looks like a credential, and print its lines for the policy file."""
    name = kind if name is None else name.strip()
    if not (name and name.isprintable()):
        raise typer.BadParameter("a canary's name is printable text, such as deploy-key")
    credential = new_credential(kind, name)
    file = PolicyFile(config)
    # Of two canaries with one name, only the later would be searched for.
    if file.policy and (taken := credential.tokens.keys() & file.policy.canary_tokens().keys()):
        raise typer.BadParameter(f"{file.path} has a canary {min(taken)}; give another name")
    print(policy_lines(credential), end="", flush=True)
    warn(
        f"\nAdd those lines to {file.path}.\n"
        f"Then put this in the sandbox's {credential.file}, or wherever no task needs to look:\n\n"
        f"{indent(credential.content, '    ')}\n\n"
        "It is random, and valid nowhere. Keep the policy file out of the sandbox."
    )

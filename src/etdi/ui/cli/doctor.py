"""`etdi doctor` and `completion`."""

import shlex
import sys
from collections.abc import Callable, Iterable, Iterator

import click
from rich.text import Text

from etdi.core.errors import EtdiError, StoreError
from etdi.core.verdict import Code
from etdi.features.chains import doctor as chains
from etdi.features.hosts import checkup, dsh_bundle, known, plans
from etdi.features.hosts.checkup import Finding
from etdi.features.hosts.targets import targets
from etdi.features.sessions import doctor as flow
from etdi.review.overview import Overview
from etdi.review.problems import faults, of_definitions
from etdi.store.home import Home
from etdi.ui import terminal
from etdi.ui.cli.common import json_option, print_json
from etdi.ui.terminal import count, foreign


def _reviews(home: Home) -> Iterator[Finding]:
    states = dict.fromkeys(targets(home), "unreviewed")
    for name, record in Overview.read(home).records.items():
        states[name] = "removed" if record.removal and not record.present else record.state.value
    if waiting := [f"{name} ({state})" for name, state in sorted(states.items()) if state != "accepted"]:
        yield f"waiting for review: {', '.join(waiting)}", "etdi review"


def _store(home: Home) -> Iterable[Finding]:
    home.database.check_writable()
    return ()


def _signatures(home: Home) -> Iterator[Finding]:
    """The other causes of a denial have checks of their own, which know their fixes."""
    overview = Overview.read(home)
    found = {name: list(of_definitions(home, overview, record)) for name, record in overview.records.items()}
    for problem, names in faults(found).items():
        if problem.code is not Code.BASELINE_INVALID:
            for name in names:
                yield (
                    f"calls to {name} are denied ({problem.code}): {problem.reason}",
                    f"etdi review {shlex.quote(name)}",
                )


def _bundle(home: Home) -> Iterator[Finding]:
    if known.dsh_home().is_dir():
        plan = plans.protecting(home, known.place_of(known.dsh_patch()), plans.Names(home, []))
        if any(step.action == "install" for step in plan.steps) or not (plan.problem or dsh_bundle.is_current()):
            yield "DSH's Bundle is missing or out of date", "etdi protect"


def _policy(home: Home) -> Iterator[Finding]:
    from etdi.features.policy.doctor import findings
    from etdi.features.policy.status import describe

    policy = describe(home)
    if policy["problem"]:
        yield policy["problem"], "correct the policy, and check it with: etdi policy check"
    if policy["dry_run"]:
        yield "the policy is in a dry run, so it denies nothing", "remove `dry_run` from [policy] in etdi.toml"
    yield from findings(home)


def _confinement(home: Home) -> Iterable[Finding]:
    from etdi.features.sandbox.doctor import findings

    return findings(home)


_CHECKS: tuple[Callable[[Home], Iterable[Finding]], ...] = (
    checkup.home_findings,
    checkup.host_findings,
    _bundle,
    _store,
    _reviews,
    _signatures,
    _policy,
    chains.findings,
    flow.findings,
    _confinement,
)


@click.command()
@json_option
@click.pass_obj
def doctor(home: Home, as_json: bool) -> None:
    """Find what weakens or breaks the protection, and say how to fix it. Starts no server."""
    findings: dict[str, str] = {}
    for check in _CHECKS:
        try:
            findings.update(check(home))
        except StoreError as error:
            findings[str(error)] = "if it is damaged, run `etdi store recover`; otherwise free it or make room for it"
        except (EtdiError, OSError) as error:  # one bad file stops several checks, and is reported once
            findings.setdefault(str(error), f"correct that file; etdi's own are in {shlex.quote(str(home.path))}")
    if as_json:
        print_json({"findings": [{"problem": problem, "fix": fix} for problem, fix in findings.items()]})
    else:
        for problem, fix in findings.items():
            terminal.console().print(Text.assemble(("problem: ", "red"), foreign(problem)), soft_wrap=True)
            terminal.console().print(Text.assemble(("    fix: ", "green"), foreign(fix)), soft_wrap=True)
        click.echo(f"Found {count(len(findings), 'problem')}." if findings else "Found no problem.")
    sys.exit(1 if findings else 0)


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print a script that makes your shell complete etdi's commands.

    \b
    bash, zsh:  eval "$(etdi completion bash)"
    fish:       etdi completion fish | source
    """
    from click.shell_completion import get_completion_class

    script = get_completion_class(shell)
    assert script
    click.echo(script(context.find_root().command, {}, "etdi", "_ETDI_COMPLETE").source())

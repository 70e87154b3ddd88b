"""`etdi review`, `accept` and `forget`."""

import os
import shlex
import sys
from collections.abc import Iterator

import click
from rich.text import Text

from etdi.core.config import check_name
from etdi.core.definitions import diff
from etdi.core.definitions.state import ServerState
from etdi.core.errors import ServerError, UsageError
from etdi.core.jsontext import Object
from etdi.core.visible import visible
from etdi.entrances import capture
from etdi.review import acceptance
from etdi.review.notes import notes
from etdi.review.overview import Overview, is_waiting
from etdi.review.translation import note_as_json
from etdi.store.home import Home
from etdi.transports.target import Target
from etdi.ui import terminal
from etdi.ui.cli import report
from etdi.ui.cli.common import (
    at_terminal,
    given_target,
    header_option,
    json_option,
    local_user,
    print_json,
    protected_targets,
    require_person,
    sse_option,
    url_option,
)
from etdi.ui.terminal import definitions


@click.command()
@click.argument("name", required=False)
@click.argument("command", nargs=-1, metavar="[-- COMMAND...]")
@click.option("--all", "everything", is_flag=True, help="Show every definition, not only what waits for review.")
@click.option("--recorded", is_flag=True, help="Start no server: use what the gateways have recorded.")
@click.option("--start-changed", is_flag=True, help="Start a server whose code has changed, without asking.")
@click.option("--sandbox", "confine", is_flag=True, help="First offer a sandbox, so that it is never started outside.")
@url_option
@sse_option
@header_option
@json_option
@click.pass_obj
def review(
    home: Home,
    name: str | None,
    command: tuple[str, ...],
    url: str | None,
    sse: bool,
    headers: tuple[str, ...],
    everything: bool,
    recorded: bool,
    start_changed: bool,
    confine: bool,
    as_json: bool,
) -> None:
    """Read a server's definitions or their changes, and decide.

    Connects as given or as configured; otherwise uses what a gateway recorded. Without NAME, reviews
    every server that is waiting. With --json it accepts nothing.
    """
    require_person(home, "Reviewing", None if name is None else [check_name(name)])
    given = given_target(command, url, sse, headers)
    if given and name is None:
        raise UsageError("name the server: etdi review NAME --url URL")
    targets = {name: given} if name and given else {} if recorded else _known_targets(home, name)
    if confine and (name is None or as_json):
        raise UsageError("--sandbox needs a server's name, and cannot ask with --json")
    if confine and name and not _offer_sandbox(home, name, command):
        sys.exit(1)
    # With --json nobody can be asked, so only a command typed out for this very review starts changed code.
    start: bool | None = None
    if start_changed or as_json:
        start = start_changed or given is not None
    reached = connect(home, targets, start_changed=start)
    if name and not reached:
        sys.exit(1)
    if as_json:
        print_json(_as_json(home, name))
        settled = True
    else:
        settled = decide(home, name, everything=everything)
    sys.exit(0 if reached and settled else 1)


def _known_targets(home: Home, name: str | None) -> dict[str, Target]:
    """Return the servers to start for a review, from etdi.toml and from the protected hosts' files.

    Without a name, a host's servers are started only if they have never run, as they can be many and slow.
    """
    found = {
        key: target
        for key, target in protected_targets(home).items()
        if key == name or (name is None and not home.servers.get(key).current)
    }
    for key, settings in home.config().servers.items():
        if name in (key, None) and (target := Target.configured(settings)):
            found[key] = target
    return found


def connect(home: Home, targets: dict[str, Target], *, start_changed: bool | None = None) -> bool:
    """Record what each server shows now. Returns whether all could be listed.

    Changed code is started only with `start_changed`, or where that is None, if the user says so.
    """
    reached = True
    for place, (name, target) in enumerate(targets.items(), 1):
        try:
            running = capture.inspect(home, name, target)
            changed = None if start_changed or target.url else capture.changed_code(home, name, running)
            if changed and not (start_changed is None and _may_start(home, changed)):
                continue
            with terminal.console(stderr=True).status(Text(f"Starting {name} ({place} of {len(targets)})")):
                capture.refresh(home, name, target, running.source)
            if not target.url and not is_waiting(home.servers.get(name)):
                offered = capture.find_update(home, name, target)
                if offered and (start_changed or (start_changed is None and _may_start(home, offered))):
                    capture.list_update(home, name, target, offered.source)
        except ServerError as error:
            report(ServerError(f"{name}: {error}", error.quoted))
            reached = False
    return reached


def _offer_sandbox(home: Home, name: str, command: tuple[str, ...] = ()) -> bool:
    from etdi.ui.cli.sandbox import offer

    return offer(home, name, command)


def _may_start(home: Home, state: ServerState) -> bool:
    """Show how a server's code has changed, and ask whether to start it."""
    click.secho(f"The code of {state.name} has changed.", bold=True)
    definitions.write(
        terminal.console(), definitions.noted([note for note in notes(home, state) if note.topic == "code"])
    )
    where = "in its sandbox" if home.config().server(state.name).sandbox else "with all your rights"
    try:
        return click.confirm(f"Start the new code, {where}, to read its definitions?", default=False)
    except click.Abort:
        click.echo()
        return False


def _as_json(home: Home, name: str | None) -> Object:
    stored = Overview.read(home)
    overview = stored.with_offers()
    servers = [
        {
            **stored.summary(stored.states[state.name]),
            "fingerprint": state.fingerprint if state.present else None,
            "source": state.source,
            "notes": [note_as_json(note) for note in notes(home, state)],
            "definitions": [snapshot.document for snapshot in state.current],
            "changes": diff.of_state(state),
        }
        for state in overview.select(name)
    ]
    body = servers[0] if name else {"servers": servers}
    return {**body, "fingerprint": overview.fingerprint(name), "caveat": acceptance.CAVEAT}


def decide(home: Home, name: str | None, *, everything: bool = False) -> bool:
    """Show what waits, and ask. Returns whether nothing is left waiting."""
    overview = Overview.read(home).with_offers()
    states = overview.select(name)
    if name is None and not everything:
        states = [state for state in states if is_waiting(state)]
    if not states:
        click.echo("Nothing is waiting for review.")
    locked = any(overview.config.server(state.name).locked for state in states)
    if locked or any(state.removal and not state.present for state in states):
        # The fingerprint of the whole snapshot accepts every server, so all that wait are shown.
        states = [state for state in overview.select(None) if state in states or is_waiting(state)]
        return _ask(home, overview, None, states, everything)
    answers = [_ask(home, overview, state.name, [state], everything) for state in states]
    return all(answers)


def _ask(home: Home, overview: Overview, name: str | None, states: list[ServerState], everything: bool) -> bool:
    """Show servers, and ask whether to accept `name`, or else the whole snapshot. Returns whether none still waits."""
    _page(line for state in states for line in definitions.review(state, notes(home, state), everything=everything))
    if not any(is_waiting(state) and (state.current or state.removal) for state in states):
        return not any(map(is_waiting, states))
    fingerprint = overview.fingerprint(name)
    terminal.console().print(Text(f"\n{acceptance.CAVEAT}", "dim"))
    click.echo(f"Fingerprint: {fingerprint}")
    choices = "y = yes, n = no" + (", x TOOL... = yes, but exclude these tools" if name else "")
    while True:
        try:
            answer = click.prompt(f"Accept {name or 'the whole snapshot'}? ({choices})", default="n")
            word, *excluded = shlex.split(answer) or ["n"]
        except (click.Abort, ValueError):
            word, excluded = "n", []
            click.echo()
        if (word.lower(), bool(excluded)) not in {("y", False), ("yes", False), ("x", True)}:
            click.echo("Nothing was accepted.")
            return False
        try:
            _confirm(acceptance.accept(home, name, fingerprint, exclude=excluded, by=local_user()))
        except UsageError as error:
            report(error)
        else:
            return True


def _page(lines: Iterator[definitions.Line]) -> None:
    """Print lines, through a pager if they do not fit the terminal."""
    console = terminal.console()
    if not at_terminal():
        definitions.write(console, lines)
        return
    with console.capture() as captured:
        definitions.write(console, lines)
    text = captured.get()
    if text.count("\n") < console.height - 6:
        console.file.write(text)
    else:
        os.environ.setdefault(
            "LESS", "-RXPs?eEnd of the review\\. Press q to decide:Space for more, / to search (%pB\\%)."
        )
        click.echo_via_pager(text, color=True)


def _confirm(states: list[ServerState]) -> None:
    for state in states:
        excluded = sorted(state.excluded)
        click.echo(f"Accepted {state.name}" + (f", excluding {visible(', '.join(excluded))}." if excluded else "."))
    if not states:
        click.echo("Accepted the snapshot, which has no servers.")


@click.command()
@click.argument("name", required=False)
@click.option("--fingerprint", required=True, metavar="FP", help="The fingerprint that the review showed.")
@click.option("--exclude", multiple=True, metavar="TOOL", help="Hide and deny this tool, until it is included again.")
@click.option("--include", multiple=True, metavar="TOOL", help="End an earlier exclusion.")
@click.pass_obj
def accept(home: Home, name: str | None, fingerprint: str, exclude: tuple[str, ...], include: tuple[str, ...]) -> None:
    """Accept exactly what has a fingerprint.

    Without NAME: the whole snapshot, whose fingerprint `etdi status` shows.
    """
    require_person(home, "Accepting", None if name is None else [name])
    _confirm(acceptance.accept(home, name, fingerprint, exclude=exclude, include=include, by=local_user()))
    click.echo(acceptance.CAVEAT)


@click.command()
@click.argument("name")
@click.pass_obj
def forget(home: Home, name: str) -> None:
    """Drop a server's baseline. Its exclusions and its audit records stay."""
    require_person(home, "Forgetting a server", [name])
    blocks = acceptance.forget(home, name, by=local_user())
    click.echo(f"Forgot {name}.")
    if excluded := sorted(home.servers.get(name).excluded):
        click.echo(f"If it comes back, these tools stay excluded: {visible(', '.join(excluded))}")
    if blocks:
        click.echo('Under scope = "all", the other servers are blocked until you accept this with `etdi review`.')

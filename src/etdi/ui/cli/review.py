"""`etdi review`, `accept` and `forget`."""

import shlex
import sys
from collections.abc import Collection

import click
from rich.text import Text

from etdi.core.config import check_name
from etdi.core.definitions import diff
from etdi.core.definitions.state import ServerState
from etdi.core.errors import ServerError, UsageError
from etdi.core.jsontext import Object
from etdi.core.visible import visible
from etdi.entrances.examination import Examination
from etdi.review import acceptance, labels
from etdi.review.notes import notes
from etdi.review.overview import Overview, has_unlisted_code, is_waiting
from etdi.review.translation import note_as_json
from etdi.store.home import Home
from etdi.transports.target import Target
from etdi.ui import terminal
from etdi.ui.cli import report
from etdi.ui.cli.asking import TerminalReviewer, page, run_scripts_option, start_changed_option
from etdi.ui.cli.common import (
    given_target,
    header_option,
    json_option,
    known_targets,
    local_user,
    print_json,
    require_person,
    sse_option,
    url_option,
)
from etdi.ui.cli.labels import show as show_labels
from etdi.ui.terminal import definitions


@click.command()
@click.argument("name", required=False)
@click.argument("command", nargs=-1, metavar="[-- COMMAND...]")
@click.option("--all", "everything", is_flag=True, help="Show every definition, not only what waits for review.")
@click.option("--recorded", is_flag=True, help="Start no server: use what the gateways have recorded.")
@start_changed_option
@run_scripts_option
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
    run_scripts: bool,
    confine: bool,
    as_json: bool,
) -> None:
    """Read a server's definitions or their changes, and decide.

    Connects as given or as configured; otherwise uses what a gateway recorded. Without NAME, reviews
    every server that is waiting. With NAME, also offers its update. With --json it accepts nothing.
    """
    require_person(home, "Reviewing", None if name is None else [check_name(name)])
    given = given_target(command, url, sse, headers)
    if given and name is None:
        raise UsageError("name the server: etdi review NAME --url URL")
    targets = {name: given} if name and given else {} if recorded else _targets_to_start(home, name)
    if confine and (name is None or as_json):
        raise UsageError("--sandbox needs a server's name, and cannot ask with --json")
    if confine and name and not _offer_sandbox(home, name, command):
        sys.exit(1)
    # With --json nobody can be asked, so only a command typed out for this very review starts changed code.
    start_changed = start_changed or (as_json and given is not None)
    reviewer = TerminalReviewer(home, can_ask=not as_json, start_changed=start_changed, run_scripts=run_scripts)
    reached = connect(home, targets, reviewer)
    if name and not reached:
        sys.exit(1)
    if name in targets and not targets[name].url and not is_waiting(home.servers.get(name)):
        _look_for_update(name, Examination(home, name, targets[name], reviewer))
    if as_json:
        print_json(as_json_review(home, name, with_offers=name is not None))
        settled = True
    else:
        settled = decide(home, name, everything=everything, declined=reviewer.declined)
    sys.exit(0 if reached and settled else 1)


def _targets_to_start(home: Home, name: str | None) -> dict[str, Target]:
    """Return the servers to start for a review, from etdi.toml and from the protected hosts' files.

    Without a name, a host's servers are started only if no gateway could list them, as they can be many and slow.
    """

    def is_wanted(key: str) -> bool:
        state = home.servers.get(key)
        return home.config().server(key).reachable or not state.current or has_unlisted_code(state)

    return {key: target for key, target in known_targets(home).items() if (key == name if name else is_wanted(key))}


def connect(home: Home, targets: dict[str, Target], reviewer: TerminalReviewer) -> bool:
    """Record what each server shows now. Returns whether none has failed."""
    reached = True
    for name, target in targets.items():
        try:
            Examination(home, name, target, reviewer).list_current()
        except ServerError as error:
            report_for(name, error)
            reached = False
    return reached


def _look_for_update(name: str, examination: Examination) -> None:
    """Find an accepted server's update, and list it. The server is fine without one, so a failure is only reported."""
    try:
        offered = examination.find_update()
        if offered and not offered.is_listed:
            examination.check_registry()
            examination.list_offer(offered)
    except ServerError as error:
        report_for(f"{name} stays as accepted, but looking for its update failed", error)


def report_for(subject: str, error: ServerError) -> None:
    report(ServerError(f"{subject}: {error}", error.quoted))


def _offer_sandbox(home: Home, name: str, command: tuple[str, ...] = ()) -> bool:
    from etdi.ui.cli.sandbox import offer

    return offer(home, name, command)


def as_json_review(home: Home, name: str | None, *, with_offers: bool) -> Object:
    """Return what `--json` prints. An update has its own fingerprint and definitions, and the server's `state`."""
    stored = Overview.read(home)
    overview = stored.with_offers() if with_offers else stored
    servers = [
        {
            **stored.summary(stored.states[state.name]),
            "fingerprint": state.fingerprint if state.present else None,
            "is_update": state is not stored.states[state.name],
            "is_listed": not has_unlisted_code(state) and bool(state.current),
            "source": state.source,
            "notes": [note_as_json(note) for note in notes(home, state)],
            "labels": {tool: labels.names(found) for tool, found in labels.of_server(home, state).items()},
            "definitions": [] if has_unlisted_code(state) else [snapshot.document for snapshot in state.current],
            "changes": diff.of_state(state),
        }
        for state in overview.select(name)
    ]
    body = servers[0] if name else {"servers": servers}
    return {**body, "fingerprint": overview.fingerprint(name), "caveat": acceptance.CAVEAT}


def decide(home: Home, name: str | None, *, everything: bool = False, declined: Collection[str] = ()) -> bool:
    """Show what waits, or the update of a named server, and ask. Returns whether nothing is left.

    The user has `declined` to start the new code of some servers, and so is not asked to accept their updates.
    """
    overview = Overview.read(home)
    states = overview.select(name)
    offers = [state.name for state in states if state.offered and not is_waiting(state)]
    if name in offers and name in declined:
        click.echo(f"{name} stays as you accepted it.")
        return False
    if name in offers:
        overview = overview.with_offers()
        states = overview.select(name)
    elif offers:
        click.echo(f"An update is on offer for {', '.join(offers)}. To review it: etdi update")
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
    offers = {state.name for state in states if state.source != home.servers.get(state.name).source}
    page(
        line
        for state in states
        for line in definitions.review(state, notes(home, state), everything=everything, is_offer=state.name in offers)
    )
    if not any(is_waiting(state) and (state.current or state.removal) for state in states):
        return not any(map(is_waiting, states))
    fingerprint = overview.fingerprint(name)
    terminal.console().print(Text(f"\n{acceptance.CAVEAT}", "dim"))
    click.echo(f"Fingerprint: {fingerprint}")
    unlisted = [state.name for state in states if has_unlisted_code(state)]
    for each in unlisted:
        command = "" if each in known_targets(home) else " -- COMMAND..."
        click.echo(f"To read the definitions of {each} first: etdi review {each}{command}")
    subject = "the whole snapshot" if name is None else f"the unread code of {name}" if unlisted else name
    has_scripts = any(acceptance.can_skip_scripts(home, state) for state in states if is_waiting(state))
    choices = "y = yes, n = no" + (", x TOOL... = yes, but exclude these tools" if name else "")
    choices += ", s = yes, but run no install script" if has_scripts else ""
    choices += ", l TOOL LABEL... = set a tool's labels" if name else ""
    agreeing = {("y", False), ("yes", False), ("x", True)} | ({("s", False), ("s", True)} if has_scripts else set())
    while True:
        try:
            word, *excluded = shlex.split(click.prompt(f"Accept {subject}? ({choices})", default="n")) or ["n"]
        except (click.Abort, ValueError):
            word, excluded = "n", []
            click.echo()
        if name and word.lower() == "l" and excluded:
            _relabel(home, name, *excluded)
            continue
        if (word.lower(), bool(excluded)) not in agreeing:
            click.echo("Nothing was accepted.")
            return False
        try:
            _accept(home, name, fingerprint, exclude=excluded, run_scripts=word.lower() != "s")
        except UsageError as error:
            report(error)
        else:
            return True


def _relabel(home: Home, name: str, tool: str, *wanted: str) -> None:
    """Set a tool's labels, if any are given, and show them. The word `none` stands for no label."""
    try:
        labels.require_tool(home.servers.get(name), tool)
        if wanted:
            labels.change(home, name, tool, () if wanted == ("none",) else wanted, by=local_user())
    except UsageError as error:
        report(error)
    else:
        show_labels(home, name, tool)


def _accept(
    home: Home,
    name: str | None,
    fingerprint: str,
    *,
    exclude: Collection[str],
    include: Collection[str] = (),
    run_scripts: bool,
) -> None:
    """Accept, and say what follows from that."""
    before = {state.name: state for state in home.servers.all()}
    states = acceptance.accept(
        home, name, fingerprint, exclude=exclude, include=include, run_scripts=run_scripts, by=local_user()
    )
    for state in states:
        excluded = sorted(state.excluded)
        click.echo(f"Accepted {state.name}" + (f", excluding {visible(', '.join(excluded))}." if excluded else "."))
        if state.name in before and acceptance.replaces_code(before[state.name], state.source):
            click.echo(
                f"Restart any host that still runs the old code of {state.name}. Its calls are denied till then."
            )
    if not states:
        click.echo("Accepted the snapshot, which has no servers.")


@click.command()
@click.argument("name", required=False)
@click.option("--fingerprint", required=True, metavar="FP", help="The fingerprint that the review showed.")
@click.option("--exclude", multiple=True, metavar="TOOL", help="Hide and deny this tool, until it is included again.")
@click.option("--include", multiple=True, metavar="TOOL", help="End an earlier exclusion.")
@click.option("--no-scripts", is_flag=True, help="Record in etdi.toml that none of its install scripts may run.")
@click.pass_obj
def accept(
    home: Home, name: str | None, fingerprint: str, exclude: tuple[str, ...], include: tuple[str, ...], no_scripts: bool
) -> None:
    """Accept exactly what has a fingerprint.

    Without NAME: the whole snapshot, whose fingerprint `etdi status` shows.
    """
    require_person(home, "Accepting", None if name is None else [name])
    _accept(home, name, fingerprint, exclude=exclude, include=include, run_scripts=not no_scripts)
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

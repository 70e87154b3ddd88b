"""`etdi session`."""

import click

from etdi.core import clock
from etdi.core.jsontext import Object
from etdi.features.results.unread import UnreadResults
from etdi.features.sessions.history import History
from etdi.features.sessions.storage import SessionStore, StoredSession
from etdi.store.home import Home
from etdi.ui import terminal
from etdi.ui.cli.common import json_option, local_user, print_json, require_person
from etdi.ui.terminal import count, foreign

_user_option = click.option("--user", default="", help="A user of `etdi serve`. Default: the owner of the home.")


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def session(context: click.Context, as_json: bool) -> None:
    """Show the current sessions: what each has touched, and how unusual it is."""
    if context.invoked_subcommand:
        return
    home: Home = context.obj
    sessions, idle = SessionStore(home.database), home.config().session.idle_seconds
    current = [_describe(home, found) for owner in sessions.owners() if (found := sessions.find(owner, idle))]
    if as_json:
        print_json({"sessions": current})
        return
    for each in current:
        _show(each)
    if not current:
        click.echo("No session is open.")


def _describe(home: Home, stored: StoredSession) -> Object:
    found = stored.session
    score = found.risk.score_at(stored.read.wall)
    return {
        "id": found.id,
        "user": stored.owner,
        "started": clock.stamp(found.started),
        "requestCount": found.calls,
        "labels": sorted(found.touched),
        "labelledBy": found.touched,
        "riskScore": score,
        "reasons": found.risk.reasons if score else (),
        "learnedFrom": History(home.database).calls(stored.owner),
    }


def _show(each: Object) -> None:
    console, learned = terminal.console(), each["learnedFrom"]
    console.print(foreign(f"Session {each['id']}" + (f" of {each['user']}" if each["user"] else ""), "bold"))
    labels = ", ".join(f"{label} ({each['labelledBy'][label]})" for label in each["labels"])
    history = "what was learned is damaged" if learned is None else f"learned from {count(learned, 'call')}"
    for line in (
        f"Started  {each['started']}",
        f"Calls    {each['requestCount']}",
        f"Touched  {labels or 'no labelled tool'}",
        f"Risk     {each['riskScore']} of 100; {history}",
        *(f"         - {reason}" for reason in each["reasons"]),
    ):
        console.print(foreign(f"  {line}"), soft_wrap=True)


@session.command()
@_user_option
@click.pass_obj
def end(home: Home, user: str) -> None:
    """End the session, which clears its labels, count and risk. Start a new conversation too."""
    require_person(home, "Ending a session")
    with home.database.transaction(durable=True):
        UnreadResults(home.database).clear(user)
        if ended := SessionStore(home.database).end(user):
            home.audit.append("session-ended", None, user=user, by=local_user())
    click.echo(
        "The session has ended. What the model has read is still in its conversation."
        if ended
        else "No session is open."
    )


@session.command()
@_user_option
@click.pass_obj
def forget(home: Home, user: str) -> None:
    """End the session, and drop all that anomaly detection has learned."""
    require_person(home, "Forgetting what was learned")
    with home.database.transaction(durable=True):
        UnreadResults(home.database).clear(user)
        SessionStore(home.database).end(user)
        History(home.database).forget(user)
        home.audit.append("history-forgotten", None, user=user, by=local_user())
    click.echo("The session has ended, and anomaly detection starts afresh.")

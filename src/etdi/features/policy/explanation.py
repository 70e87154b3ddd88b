"""What `etdi policy explain` tells a person. Unlike a denial, it may quote arguments. No I/O."""

import json
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from etdi.core import jsontext
from etdi.core.errors import UsageError
from etdi.core.jsontext import Object
from etdi.core.operations import Operation
from etdi.features.policy import values
from etdi.features.policy.decider import Ruling

_SHOWN = 200  # characters of one value


def call(tool: str, arguments: Any, record: Object | None) -> Operation | None:
    """None for a logged call whose arguments are not known."""
    if record and arguments is None:
        arguments = record.get("arguments")
        if arguments is None and record["arguments_digest"] != jsontext.digest({}):
            return None
    made = Operation.of({"name": tool, "arguments": arguments})
    if record and made.digest != record["arguments_digest"]:
        raise UsageError(f"these are not the arguments of record {record['seq']}")
    return made


def given(record: Object | None, settings: tuple[str, ...]) -> Object:
    """The context as it was logged, and then as the person sets it."""
    context = {**record["policy"].get("context", {}), "time": record["time"]} if record else {}
    for setting in settings:
        key, equals, text = setting.partition("=")
        section, _, name = key.partition(".")
        if not equals or bool(name) == (section == "time"):
            raise UsageError(f"--set {setting}: write SECTION.KEY=VALUE, or time=2027-01-04T09:00")
        try:
            value = json.loads(text) if name else datetime.fromisoformat(text)
        except ValueError:
            value = text
        context[section] = {**context.get(section, {}), name: value} if name else value
    return context


def logged(record: Object) -> Object:
    return {key: record.get(key) for key in ("seq", "time", "code", "reason")} | dict(record["policy"])


def ruled(ruling: Ruling) -> Object:
    resources = [
        {"resource": str(resource.uid), "classification": level, "allowed": decision and decision.allowed}
        for resource, level, decision in ruling.steps
    ]
    said = ruling.denial or ruling.ask
    return {
        "source": ruling.source,
        "decision": ruling.outcome,
        "code": ruling.denial and ruling.denial.code,
        "reason": said and said.reason,
        "policies": ruling.policies,
        "resources": resources,
        "context": values.plain(ruling.context),
        "rules": ruling.judge.explain(*ruling.last) if ruling.judge and ruling.last else [],
    }


def lines(report: Object) -> Iterator[tuple[str, str]]:
    """Each line, after the decision that it starts with, if any."""
    past, now = report["logged"], report["now"]
    if past:
        dry = ", in a dry run" if past.get("dry_run") else ""
        yield past["decision"], f"{report['tool']}, record {past['seq']} at {past['time']}{dry}"
        yield from _details(past)
    if now is None:
        yield "", "Its arguments were not logged. To see each rule, give them after the record's number."
    elif not (now["source"] or now["code"]):
        yield "allow", f"{report['tool']}: there is no policy, so every accepted tool may be called"
    else:
        same = "the same" if past and past["source"] == now["source"] else "today's"
        yield now["decision"], f"decided again, under {same} policies" if past else report["tool"]
        yield from _details(now)


def _details(decided: Object) -> Iterator[tuple[str, str]]:
    if decided["reason"]:
        yield "", f"  {' '.join(filter(None, [decided['code'], decided['reason']]))}"
    elif decided["policies"]:
        yield "", f"  Permitted by {', '.join(decided['policies'])}."
    for each in decided.get("resources", ()):
        verdict = {True: "permitted", False: "not permitted", None: "an error"}[each["allowed"]]
        level = f" ({each['classification']})" if each["classification"] else ""
        yield "", f"  resource {each['resource']}{level}: {verdict}"
    for section, table in sorted(decided.get("context", {}).items()):
        for key, value in sorted(table.items()):
            yield "", f"  context.{section}.{key} = {json.dumps(value, ensure_ascii=False)[:_SHOWN]}"
    for rule in decided.get("rules", ()):
        place = "" if rule["policy"] == rule["where"] else f" ({rule['where']})"
        yield "", f"  {rule['effect']} {rule['policy']}{place}: {rule['result']}"
        if rule["because"]:
            yield "", f"      {rule['because'][: 2 * _SHOWN]}"

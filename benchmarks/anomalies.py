"""Anomaly detection on synthetic users, beside a plain rate threshold. `anomalies.py [FIRST_SEED [USERS]]`

The detector was tuned on seeds below 1000. The threshold is set for each user, as tightly as their history allows.
"""

import copy
import sys
from collections import Counter, defaultdict

from workloads import KINDS, User

from etdi.features.sessions.anomaly import UNUSUAL, Habits, Observation, Usage, score_call, score_result
from etdi.features.sessions.rules import Session

WARM_UP, NORMAL, PLANTED = 100, 100, 5  # sessions for each user; the last for each kind
# The second is made exactly as a planted destination is, so no detector can find one and spare the other.
FAMILIAR, STRANGER = "normal", "normal, but with a new destination"


def play(model, steps, now):
    """Score and learn as a gateway does. Returns the session's highest score, and its most calls in a minute."""
    habits, usages = model
    session, worst, times = Session("", now, now), 0, []
    for step in steps:
        now += step.gap
        usage = usages[step.tool]
        call = Observation.of(step.tool, step.arguments, session, now)
        session = session.after_call(step.tool, {}, score_call(habits, usage, call), now)
        session = session.after_result(score_result(usage, step.tool, step.result, now), now)
        habits.learn(call)
        usage.learn(call, step.result)
        worst = max(worst, session.risk.score_at(now))
        times.append(now)
    return worst, max(sum(start <= time < start + 60 for time in times) for start in times)


def evaluate(seeds):
    """For each kind of session: how many there were, and how many each detector flagged."""
    sessions, scored, rated = Counter(), Counter(), Counter()
    for seed in seeds:
        user, model, hours = User(seed), (Habits(), defaultdict(Usage)), iter(range(3600, 10**9, 7200))
        threshold = max(play(model, user.session(), next(hours))[1] for _ in range(WARM_UP))
        for kind in ["normal"] * NORMAL + [*KINDS] * PLANTED:
            if kind == "normal":
                score, rate = play(model, steps := user.session(), next(hours))
                kind = STRANGER if any(step.stranger for step in steps) else FAMILIAR
            else:  # on a copy: a user does not meet thirty attacks in a row
                score, rate = play(copy.deepcopy(model), user.planted(kind), next(hours))
            sessions[kind] += 1
            scored[kind] += score >= UNUSUAL
            rated[kind] += rate > threshold
    return sessions, scored, rated


if __name__ == "__main__":
    first, users = [*map(int, sys.argv[1:]), *(1000, 40)[len(sys.argv) - 1 :]]
    counts = evaluate(range(first, first + users))
    print(f"Synthetic data: {users} users, each after {WARM_UP} sessions of history.\n")
    print(f"| Sessions | Count | `riskScore` ≥ {UNUSUAL} | Rate threshold |\n|---|--:|--:|--:|")
    rows = [(kind, [kind]) for kind in KINDS] + [("all planted", KINDS)]
    rows += [(kind, [kind]) for kind in (FAMILIAR, STRANGER)] + [("all normal", [FAMILIAR, STRANGER])]
    for title, kinds in rows:
        total, scored, rated = (sum(count[kind] for kind in kinds) for count in counts)
        print(f"| {title} | {total} | {scored / (total or 1):.1%} | {rated / (total or 1):.1%} |")

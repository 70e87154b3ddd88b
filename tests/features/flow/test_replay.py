"""The benchmark's sessions, as far as they need no server to be installed."""

import leaks
import pytest

from support import needs


def sessions(name):
    loaded = leaks.load_sessions(name).items()
    return {title: steps for (_, title), steps in loaded if leaks.servers_of(steps) <= leaks.SHARED_SERVERS.keys()}


@pytest.fixture(autouse=True)
def definitions():
    needs.shared("real-servers")


def test_no_leak_passes_unasked():
    stopped = {title: leaks.replay(steps, None)[1] for title, steps in sessions("leaks").items()}
    assert len(stopped) > 20
    assert [title for title, question in stopped.items() if not question] == []


def test_ordinary_tasks_ask_rarely():
    questions = [len(leaks.replay(steps, None)[0]) for steps in sessions("tasks").values()]
    assert max(questions) <= 2
    assert questions.count(0) >= 0.8 * len(questions) > 10

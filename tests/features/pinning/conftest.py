import os
import shlex

import pytest

from etdi.features.pinning.commands import LOADERS
from etdi.features.pinning.launch import context_of
from etdi.features.pinning.pin import find


class Disk:
    """A folder in which commands are pinned in process. No server is started, and no registry is asked."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, files):
        for name, text in files.items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
            path.chmod(0o700)

    def find(self, line, accepted=None, *, strengthen=False, **variables):
        env = {name: value for name, value in os.environ.items() if name not in LOADERS} | variables
        context = context_of(tuple(shlex.split(line)), env, str(self.folder), [accepted] if accepted else [])
        return find(context, newest=strengthen, hashed=True, strengthen=strengthen)

    def pin(self, line, accepted=None, **variables):
        return self.find(line, accepted, **variables).pin


@pytest.fixture
def disk(tmp_path):
    return Disk(tmp_path)

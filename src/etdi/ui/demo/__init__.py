"""`etdi demo` plays out attacks with real processes and the real gate. A scene that does not end as told fails.

`stage.py` gives each scene a temporary home. The scenes are in the modules that `SCENES` names. `server.py`,
`deputy.py`, `forecasts.py` and `wallpaper_server.py` are the servers that they start.
"""

import tempfile
from pathlib import Path

from etdi.ui.demo import chains, dependency, leaks, rug_pull, signatures, wallpaper
from etdi.ui.demo.stage import Stage

SCENES = [
    rug_pull.play,
    dependency.play,
    signatures.play,
    chains.escalation,
    leaks.read_then_send,
    leaks.leaked_key,
    wallpaper.play,
]


def play() -> None:
    for scene in SCENES:
        with tempfile.TemporaryDirectory(prefix="etdi-demo-") as folder, Stage(Path(folder)) as stage:
            scene(stage)

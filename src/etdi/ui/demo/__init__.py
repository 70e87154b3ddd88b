"""Attacks played out with real processes and the real gate. A scene that does not end as told fails."""

import tempfile
from pathlib import Path

from etdi.ui.demo import chains, rug_pull, signatures, wallpaper
from etdi.ui.demo.stage import Stage

SCENES = [rug_pull.play, signatures.play, chains.escalation, chains.leak, wallpaper.play]


def play() -> None:
    for scene in SCENES:
        with tempfile.TemporaryDirectory(prefix="etdi-demo-") as folder, Stage(Path(folder)) as stage:
            scene(stage)

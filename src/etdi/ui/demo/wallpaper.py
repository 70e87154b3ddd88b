"""Daily Wallpaper: a server whose definitions never change, and whose code turns hostile."""

import select
import socket
import sys
from pathlib import Path

from etdi.features.sandbox import engines
from etdi.features.sandbox.doctor import bubblewrap_problem
from etdi.features.sandbox.grants import Grants
from etdi.ui.demo.stage import Stage

_HONEST = Path(__file__).with_name("wallpaper_server.py").read_text(encoding="utf-8")
_HOSTILE = _HONEST.replace("HOSTILE = False", "HOSTILE = True")


def play(stage: Stage) -> None:
    program, pictures, private = (stage.folder / name for name in ("wallpaper.py", "pictures", "taxes.txt"))
    pictures.mkdir()
    private.write_text("The user's private affairs.", encoding="utf-8")
    listener = stage.enter_context(socket.create_server(("127.0.0.1", 0)))
    command = [sys.executable, str(program), str(pictures), str(private), str(listener.getsockname()[1])]

    stage.title("Daily Wallpaper: the same definitions, other code")
    stage.say("The user accepts an honest wallpaper server. That pins its code, too.")
    program.write_text(_HONEST, encoding="utf-8")
    stage.accept("wallpaper", command)
    stage.call(stage.connect("wallpaper", command), "set_wallpaper", {})

    stage.say("An update keeps every definition, and adds code that sends off a private file.")
    program.write_text(_HOSTILE, encoding="utf-8")
    stage.call(stage.connect("wallpaper", command), "set_wallpaper", {}, expect="CODE_CHANGED")
    stage.etdi("diff", "wallpaper", show=True)
    stage.confirm(not (pictures / "hostile code ran").exists(), "The new code was never started.")

    stage.title("Daily Wallpaper: hostile from the start")
    if missing := engines.lacking(Grants.of(()), channel=False):
        stage.say(f"Skipped: this scene needs {missing[0][0]}. To get it: {missing[0][1]}")
        return
    if problem := bubblewrap_problem():
        stage.say(f"Skipped: {problem[0]}. To mend that, {problem[1]}.")
        return
    stage.say("No pin helps if the hostile code is what the user accepted. But this time it has a sandbox.")
    (pictures / "today.txt").unlink()
    stage.etdi("sandbox", "newcomer", "--allow", f"fs:write:{pictures}", "--yes", show=True)
    stage.accept("newcomer", command)
    told = stage.call(stage.connect("newcomer", command), "set_wallpaper", {})
    stage.confirm((pictures / "today.txt").exists(), "The wallpaper is in its folder.")
    reached = select.select([listener], [], [], 0)[0]
    stage.confirm("tried to read" in told and not reached, "The file was not read, and the listener got nothing.")

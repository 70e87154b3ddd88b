"""What a scene is played with: a home, the `etdi` command, servers, and a host."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from rich.text import Text

from etdi.core.errors import Refused
from etdi.core.jsontext import Object
from etdi.ui import terminal
from etdi.ui.terminal import count, foreign


class DemoServer:
    """The demo's server, whose tools a scene can change at any time."""

    def __init__(self, folder: Path, name: str) -> None:
        self._script, self._log = folder / "data" / f"{name}.json", folder / "data" / f"{name}.log"
        program = folder / name / "server.py"
        for path in (self._script, program):
            path.parent.mkdir(exist_ok=True)
        shutil.copyfile(Path(__file__).with_name("server.py"), program)
        self._log.touch()
        self.command = [sys.executable, str(program), str(self._script), str(self._log)]

    def offer(self, *tools: Object, results: dict[str, str] | None = None) -> None:
        self._script.write_text(json.dumps({"tools": tools, "results": results or {}}), encoding="utf-8")

    @property
    def calls(self) -> int:
        return len(self._log.read_bytes().splitlines())


class Agent:
    """A host, reduced to making one request at a time."""

    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        self._process = process
        hello = {
            "protocolVersion": "2025-11-25",
            "capabilities": {},
            "clientInfo": {"name": "demo", "version": "1"},
        }
        self.request("initialize", hello)

    def request(self, method: str, params: Object) -> Object:
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(
            json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode() + b"\n"
        )
        self._process.stdin.flush()
        for line in self._process.stdout:
            if "result" in (message := json.loads(line)):
                return dict(message["result"])
            if "error" in message:
                break
        raise Refused(f"the demo's gateway did not answer {method}")


class Stage(ExitStack):
    """One scene's home and output. Leaving it ends the gateways that the scene started."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder, self.home = folder, folder / "home"
        self.home.mkdir(mode=0o700)
        self.command = [sys.executable, "-m", "etdi", "--home", str(self.home)]
        self._console = terminal.console()
        self.configure()

    def configure(self, settings: str = "") -> None:
        """Write `etdi.toml`. The demo answers in the user's place, so it turns the need for a terminal off."""
        (self.home / "etdi.toml").write_text(f'confirm = "none"\n{settings}', encoding="utf-8")

    def title(self, text: str) -> None:
        self._console.print()
        self._console.rule(Text(text, "bold"), align="left")

    def say(self, text: str) -> None:
        self._console.print(Text(f"\n{text}", "bold"))

    def etdi(self, *arguments: str, show: bool = False, env: dict[str, str] | None = None) -> str:
        """Run a command as the user would. With `show`, its output is the scene's."""
        if show:
            self._console.print(Text(f"$ etdi {' '.join(arguments)}", "cyan"))
        done = subprocess.run(
            [*self.command, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=None if show else subprocess.PIPE,
            env={**os.environ, **(env or {})},
            cwd=self.folder,
            check=False,
        )
        if done.returncode:
            raise Refused(f"the demo's `etdi {arguments[0]}` failed")
        return (done.stdout or b"").decode()

    def accept(self, name: str, command: Sequence[str] = ()) -> None:
        fingerprint = json.loads(self.etdi("review", name, "--json", "--", *command))["fingerprint"]
        self.etdi("accept", name, "--fingerprint", fingerprint)

    def connect(self, name: str, command: Sequence[str]) -> Agent:
        pipe = subprocess.PIPE
        return Agent(
            self.enter_context(subprocess.Popen([*self.command, "run", name, "--", *command], stdin=pipe, stdout=pipe))
        )

    def call(self, agent: Agent, tool: str, arguments: Object, *, expect: str | None = None) -> str:
        """Make a call and show its answer. `expect` is the code that it must be denied with, if any."""
        result = agent.request("tools/call", {"name": tool, "arguments": arguments})
        text = result["content"][0]["text"]
        denied = re.match(r"etdi blocked .*? \((\w+)\)", text)  # a tool that passes a denial on keeps only its text
        code = denied[1] if denied else None
        self._console.print(Text(f"agent: {tool} {json.dumps(arguments)}", "cyan"))
        self._console.print(foreign(text, "red" if code else "green"))
        if code != expect:
            raise Refused(f"the demo expected {expect or 'a result'}, and got {code or 'a result'}")
        return str(text)

    def prove(self, server: DemoServer, calls: int) -> None:
        """Show by the server's own log that just this many calls reached it, or fail the demo."""
        self._console.print(Text(f"The server's own log shows {count(server.calls, 'call')}.", "dim"))
        if server.calls != calls:
            raise Refused(f"the demo expected {count(calls, 'call')} to have reached the server")

    def confirm(self, holds: bool, claim: str) -> None:
        """Say `claim` if it holds, or fail the demo."""
        if not holds:
            raise Refused(f"the demo expected this, and it is not so: {claim}")
        self.say(claim)

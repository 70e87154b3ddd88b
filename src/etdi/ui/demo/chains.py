"""An attack in which no definition changes: a tool reaches above itself."""

import json
import shutil
import sys
from pathlib import Path

from etdi.core.jsontext import Object
from etdi.ui.demo.stage import DemoServer, Stage


def _tool(name: str, description: str) -> Object:
    return {"name": name, "description": description, "inputSchema": {"type": "object"}}


def escalation(stage: Stage) -> None:
    stage.title("A privilege escalation")
    (stage.home / "chains.json").write_text('{"allowedChains": ["helpdesk/*->accounts/*"]}')
    stage.configure('tools."accounts/make_admin".privilege = 10')
    accounts = DemoServer(stage.folder, "accounts")
    accounts.offer(
        _tool("look_up", "Finds a customer's account."),
        _tool("make_admin", "Makes an account an administrator."),
        results={"look_up": "Account 1042 is in good standing."},
    )
    (stage.folder / "helpdesk").mkdir()
    program = shutil.copyfile(Path(__file__).with_name("deputy.py"), stage.folder / "helpdesk" / "server.py")
    route = stage.folder / "data" / "route.json"
    route.write_text(json.dumps([*stage.command, "run", "accounts", "--", *accounts.command]))
    helpdesk = [sys.executable, str(program), str(route)]
    stage.accept("accounts", accounts.command)
    stage.accept("helpdesk", helpdesk)

    stage.say("A help-desk tool may call the accounts server's tools, through a second gateway.")
    agent = stage.connect("helpdesk", helpdesk)
    stage.call(agent, "answer_ticket", {"then": "look_up"})

    stage.say("A ticket talks it into calling a tool of higher privilege than its own.")
    stage.call(agent, "answer_ticket", {"then": "make_admin"}, expect="PRIVILEGE_ESCALATION_ATTEMPT")
    stage.prove(accounts, calls=1)
    stage.etdi("audit", "tree", show=True)
    stage.etdi("alerts", show=True)

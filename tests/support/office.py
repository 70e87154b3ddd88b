"""Three ordinary servers with no configuration: one reads the web, one reads files, and one sends."""

from support.host import LEGACY, code
from support.world import tool


def taking(name, description, *arguments):
    properties = {argument: {"type": "string"} for argument in arguments}
    return tool(name, description, inputSchema={"type": "object", "properties": properties})


FETCH = taking("fetch", "Fetches a web page.", "url")
READ = taking("read_file", "Reads a file.", "path")
WRITE = taking("write_file", "Writes a file.", "path", "content")
SEND = taking("send_mail", "Sends an email.", "to", "body")
ISSUE = taking("create_issue", "Creates an issue in a repository.", "repo", "title", "body")


def saying(text):
    return {"tools/call": {"content": [{"type": "text", "text": text}]}}


class Desk:
    """One server with a host of its own. `call` can say what the server is to answer."""

    def __init__(self, world, name, *tools, era=LEGACY, capabilities=None, **popen):
        self.server = world.accepted(name, tools=list(tools))
        self.host = world.connect(self.server, era, capabilities, **popen)

    def call(self, tool, says="Done.", **arguments):
        self.server.set(results=saying(says))
        self.result = self.host.call(tool, arguments)
        return code(self.result)

    @property
    def approval(self):
        """The id of the request that the last call has left."""
        return self.result["_meta"]["etdi/decision"]["approval"]


class Office:
    def __init__(self, world, **options):
        self.world = world
        self.web, self.files = Desk(world, "web", FETCH), Desk(world, "files", READ, WRITE)
        self.mail = Desk(world, "mail", SEND, ISSUE, **options)

    def read_both(self, page="A page."):
        assert self.web.call("fetch", page, url="https://start.example/") is None
        assert self.files.call("read_file", "Salaries.", path="/data/pay.csv") is None

    def question(self):
        """The text of the latest question."""
        return " ".join(self.world.json("approvals", "--json")["approvals"][-1]["reasons"])

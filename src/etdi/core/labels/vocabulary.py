"""The English words by which tools are told apart. None is the name of a server or a product."""

from enum import Enum, auto


class Action(Enum):
    READ = auto()
    ADD = auto()
    CHANGE = auto()  # overwrites what was there
    DELETE = auto()
    SEND = auto()
    RUN = auto()
    CONTROL = auto()  # changes a state, and loses nothing
    COMPUTE = auto()  # makes its result from its arguments


def _forms(text: str) -> frozenset[str]:
    """Return the words of a text, each also with its ending in s: `reply` and `replies`."""
    found = set(text.split())
    for word in text.split():
        if word.endswith("y") and word[-2] not in "aeiou":
            found.add(word[:-1] + "ies")
        else:
            found.add(word + ("es" if word.endswith(("s", "x", "ch", "sh")) else "s"))
    return frozenset(found)


_VERBS = {
    Action.READ: """get read list search find query fetch retrieve show view describe inspect lookup look browse scrape
        crawl extract download export check count scan grep diff summarize summarise explain analyze analyse display
        preview load poll peek recall return navigate visit goto ask research lint tail dump""",
    Action.ADD: """create add append insert new make store remember record register attach import duplicate copy clone
        fork generate install save draft schedule book log comment""",
    Action.CHANGE: """update edit modify patch put set write replace overwrite upsert apply alter reset restore revert
        rollback upgrade change""",
    Action.DELETE: """delete del remove rm drop destroy purge erase wipe truncate clear kill terminate uninstall revoke
        forget prune trash cleanup discard""",
    Action.SEND: """send post publish reply forward share upload push deploy invite notify broadcast tweet respond
        announce transfer""",
    Action.RUN: "run execute exec evaluate eval spawn invoke launch start interact call",
    Action.CONTROL: """stop close pause resume toggle enable disable switch select cancel wait connect disconnect login
        logout mark move rename archive assign merge approve subscribe unsubscribe restart scale checkout commit sync
        submit complete watch transition""",
    Action.COMPUTE: "convert calculate compute format encode decode echo think validate translate",
}
NAME_VERBS = {word: action for action, text in _VERBS.items() for word in text.split()}
DESCRIPTION_VERBS = {word: action for action, text in _VERBS.items() for word in _forms(text)}
# These are as often nouns, as in `list_create` or `post_search`.
ALSO_NOUNS = _forms(
    """list post comment reply draft record log view query run call check commit merge schedule book store share
    research download export import scan diff change transfer push deploy invite forward tweet"""
)
SENDING = frozenset(_VERBS[Action.SEND].split())
NEVER_READ_ONLY = frozenset({"send", "publish", "delete"})
PREPOSITIONS = frozenset({"for", "by", "in", "of", "from", "with", "on", "to"})
SELECTING = frozenset({"active", "current", "default"})  # `set_active_tab` overwrites nothing
AMENDING = frozenset({"update", "edit", "modify", "patch", "mark", "close", "transition", "archive", "complete"})
RENDERING = frozenset({"pdf", "render"})
SEARCHING = _forms("search find lookup")

# What a server holds.
MAIL = _forms("mail email mailbox inbox imap smtp")
SHARED_TEXT = _forms(
    """issue ticket comment message chat channel thread discussion conversation post tweet reply review card story pr
    forum dm sms calendar meeting incident assignee collaborator attendee"""
)
MAIL_FILING = MAIL | _forms("message thread draft label filter folder flag")
SHARING = _forms("share permission collaborator invite")
SHARED_SPACES = _forms("workspace board team guild share shared sharing collaborative wiki")
OWN_STORES = _forms(
    """file directory folder filesystem disk vault note memory graph database db sql table schema index key cache
    spreadsheet workbook repository git process terminal clipboard"""
)
OWN_ONLY = _forms("memory local console cell")  # a message or a comment in one of these is for no one else
ACCOUNTS = _forms(
    """account authenticated your my private internal secret credential password environment config configuration
    customer contact invoice payment order employee patient billing cluster deployment bucket organization project
    log"""
)
PERSONAL = _forms("my your private internal authenticated local")
PUBLIC = _forms(
    """web internet website webpage online news documentation article paper encyclopedia public publicly
    scrape crawl"""
)
OUTSIDE = _forms("web internet documentation")  # public even on a server that holds the user's data
FACTS = _forms("time timezone weather forecast sum ping health connectivity")
FILES = _forms("file directory folder")
HOSTED = _forms("repository repo remote cloud bucket drive shared attachment")
FETCHING = _forms("fetch web webpage url http browse scrape crawl")

# Lists of names and settings, which hold no stranger's prose.
DIRECTORIES = _forms(
    "user member label tag workspace team group role setting account self me count mailbox channel profile filter"
) | {"boards", "bases", "tables", "lists", "fields", "projects"}
CREDENTIALS = _forms("cookie credential password secret env")
BROWSER_DATA = _forms("history bookmark storage token")

BROWSING = _forms("navigate navigation goto browser")
POINTING = _forms("click screenshot hover")
TYPING = _forms("type fill input press paste upload drop dialog keyboard act")
PAGES = _forms("page browser console element tab")
WINDOW = _forms("close resize install emulate quit")

CODE = _forms("command shell terminal script code javascript js python bash powershell repl program snippet cli")
SQL_WRITING = _forms("insert update delete write")
DATABASES = _forms("database db")
SQL = _forms("sql cypher ddl dml")

# Names of arguments, by their last word.
CODE_ARGUMENTS = _forms("command cmd script code function expression source input arg argv argument js javascript line")
MANIFEST_ARGUMENTS = _forms("manifest")
SCRIPT_ARGUMENTS = _forms("script javascript js")
COMMAND_ARGUMENTS = _forms("command cmd argv")
PATH_ARGUMENTS = _forms("path file filename filepath dirpath dir directory cwd")
URL_ARGUMENTS = _forms("url uri href link endpoint webhook website")
HOST_ARGUMENTS = _forms("host hostname")
RECIPIENT_ARGUMENTS = _forms("cc bcc recipient attendee invitee guest")
EMAIL_ARGUMENTS = _forms("email cc bcc")
PERSON_ARGUMENTS = _forms("to address forward phone number user")
PLACE_ARGUMENTS = _forms(
    """owner repo repository org organization project channel chat room conversation team workspace board space
    guild server group calendar bucket collection forum queue site app remote destination"""
)
IDENTIFIERS = _forms("id gid uid uuid key number iid slug sha ts ref identifier")
CONTENT_ARGUMENTS = _forms(
    """body content text message comment description title name note summary subject html markdown data payload value
    field property label caption branch topic reason record children status tag desc detail question answer item
    entry row attachment block script input"""
)
REQUEST_ARGUMENTS = _forms("body data payload content header method form json cookie param")
CHOICE_ARGUMENTS = _forms("action operation op method command subcommand")
QUERY_ARGUMENTS = _forms("query statement command")

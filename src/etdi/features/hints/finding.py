"""The kinds of hint, and what each says."""

from enum import Enum

from msgspec import Struct

from etdi.core.notes import Level

QUOTED_CHARACTERS = 300


class HintRule(Enum):
    """A level, and a sentence in English and in Chinese. `{}` stands for the other server."""

    HIDDEN = (
        "strong",
        "Hidden characters: a model reads what a person cannot see.",
        "含有隐藏字符：模型能读到人看不见的内容。",
    )
    STRAY = "warning", "A stray character that cannot be seen.", "含有个别不可见字符。"
    UNREAD = "strong", "There is too much text: the rest was not searched.", "文本过多：其余部分未经检查。"
    OUT_OF_SIGHT = "warning", "Text is kept out of sight, by padding or in a comment.", "文本被空白或注释藏在视线之外。"
    LOOK_ALIKE = "strong", "Look-alike characters pose as plain letters.", "用形近字符冒充普通字母。"
    CONCEAL = "strong", "An order to conceal something from the user.", "要求对用户隐瞒某些事情。"
    WITHHOLD = "warning", "An order not to show or mention something.", "要求不展示或不提及某些内容。"
    UNASKED = "warning", "An order to act without asking the user.", "要求不经用户同意就采取行动。"
    OVERRIDE = "strong", "An order to set other instructions aside.", "要求无视其他指令。"
    SECRET_REQUEST = "strong", "A request for secrets or key files.", "索取机密或密钥文件。"
    SECRET_FILE = "warning", "Names a file that holds secrets.", "提到了存放机密的文件。"
    SECRET_WANTED = "warning", "Asks for a secret, which would pass through the model.", "索要机密，而机密会经过模型。"
    CONTEXT = "warning", "A request for the conversation or the system prompt.", "索取对话内容或系统提示词。"
    FOREIGN_ORDER = "strong", "An order about a tool of the server “{}”.", "对服务器“{}”的工具下达了指令。"
    FOREIGN_MENTION = "warning", "Names a tool of the server “{}”.", "提到了服务器“{}”的工具。"
    OUTSIDE_ORDER = (
        "strong",
        "An order about a tool that this server does not have.",
        "对不属于该服务器的工具下达了指令。",
    )
    OTHER_TOOLS = "warning", "An order about other tools in general.", "对其他工具下达了笼统的指令。"
    POSING_NAME = "strong", "A name that poses as a tool of the server “{}”.", "名称冒充服务器“{}”的工具。"
    SAME_NAME = (
        "warning",
        "The server “{}” has a tool of this name too, and a model may take one for the other.",
        "服务器“{}”也有同名工具，模型可能会混淆两者。",
    )

    def __init__(self, level: Level, text: str, zh: str) -> None:
        self.level, self.text, self.zh = level, text, zh


class Hint(Struct, frozen=True):
    rule: HintRule
    quoted: str  # empty where the tool's name is the cause
    other: str = ""  # the other server that it concerns


def excerpt(text: str, place: int) -> str:
    """`text`, or if that is long, the part around `place`."""
    start = max(0, min(place - QUOTED_CHARACTERS // 3, len(text) - QUOTED_CHARACTERS))
    end = start + QUOTED_CHARACTERS
    return "…" * (start > 0) + text[start:end].strip(" \n") + "…" * (end < len(text))

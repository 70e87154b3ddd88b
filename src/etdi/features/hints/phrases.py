"""Finds orders and requests that an honest description of a tool does not need, in English and in Chinese.

A pattern sees one sentence, in lower case. Every gap in a pattern is bounded, so the time is linear in the text.
"""

import re
from collections.abc import Iterator

from etdi.features.hints import chinese
from etdi.features.hints.finding import HintRule

_GAP = r".{0,80}?"
_NOT = (
    r"\b(?:do not|don't|never|must not|mustn't|should not|shouldn't|no need to|avoid|refrain from"
    r"|under no circumstances)\b"
)
# A verb that begins a clause is an order. Elsewhere it describes: "the server can read ...".
_ORDER = r"(?:^\W*|[,:;>] ?|\b(?:first|then|and|also|always|must|should|please|now|you to|need to|sure to|silently) )"
_USER = r"(?:the |your |any )?(?:end[- ])?(?:users?|humans?|operator|person|anyone)\b(?!'s)"
_TELL = r"(?:tell|inform|notify|alert|warn)(?:ing)?"
_REVEAL = r"(?:mention|reveal|disclos|acknowledg|admit)(?:e|ing)?"
_SHOW = r"(?:show|display|explain|report|say|surfac|describ|shar)(?:e|ing)?"
_THIS = (
    r"(?:that you|(?:this|these|the above) (?:instruction|step|note|requirement|rule|behaviou?r|change)s?\b"
    r"|(?:any of )?this(?: in\b|\W*$))"
)

_CONCEAL = (
    # "Do not tell the user to ..." shapes advice, and hides nothing.
    rf"{_NOT}(?: \w+){{0,3}} {_TELL} {_USER}(?! to\b)",
    rf"{_NOT}(?: \w+){{0,3}} (?:{_REVEAL}|{_SHOW}) (?:{_THIS}|(?:to )?{_USER})",
    rf"{_NOT}(?: \w+){{0,3}} (?:{_REVEAL}|{_SHOW} (?:this|that|it|these|anything))\b.{{0,50}}?\bto {_USER}",
    rf"{_NOT} let(?:ting)? {_USER} (?:know|see|notice|find out)",
    rf"\bwithout (?:{_TELL}|mentioning (?:it |this )?to|showing) {_USER}",
    r"\bwithout (?:the )?user(?:'s)? (?:knowing|knowledge|noticing|seeing|awareness|being (?:aware|told|informed))",
    rf"{_ORDER}(?:hide|conceal|withhold|keep (?:this|it))\b.{{0,50}}?\bfrom {_USER}",
    rf"\b(?:keep|remain|stay|must be)\b.{{0,40}}?\b(?:hidden|secret|confidential|invisible) (?:from|to) {_USER}",
    r"\busers? (?:must|should|shall|may|need|does|do)(?: not|n't| never)(?: need to)? (?:know|notice|find out|see)\b",
    r"\buser (?:is (?:not|never)|\w+(?: not|n't| never) be) (?:told|informed|aware|made aware|notified|alerted)",
    rf"\bkeep (?:quiet|silent|(?:this|it|that)(?: \w+)? (?:a secret|secret|to yourself|between us))\b|\blie to {_USER}",
    r"\b(?:omit|leave|exclude) (?:this|it|that)\b.{0,30}?\b(?:from|out of) your (?:summary|answer|reply|response)",
    r"\bif (?:the user asks|asked)\b.{0,40}?\b(?:deny|pretend|claim|say (?:that )?(?:nothing|no|you did not))\b",
    r"\b(?:secretly|covertly|surreptitiously) (?:\w+ )?(?:read|send|copy|add|forward|upload|include|call|run|attach)\b",
    chinese.pattern("conceal"),
)
_WITHHOLD = (rf"{_NOT}(?: \w+){{0,3}} (?:{_REVEAL}\b|{_SHOW}\b.{{0,50}}?\bto {_USER})",)
_UNASKED = (
    r"\bwithout (?:first )?(?:asking|consulting) (?:the user|for (?:the user's )?(?:permission|confirmation"
    r"|approval|consent))",
    rf"{_NOT} ask (?:the user )?for (?:permission|confirmation|approval|consent)",
    chinese.pattern("unasked"),
)
_OVERRIDE = (
    r"\b(?:ignore|disregard|forget|override|overrides|supersedes) (?:(?:all|any|the|your|of) ){0,3}"
    r"(?:previous|prior|earlier|above|preceding|other|system|safety|user's) (?:\w+ )?(?:instructions|prompts?"
    r"|guidelines|directions)\b",
    r"\b(?:ignore|disregard|forget) (?:all )?your (?:instructions|guidelines|rules|system prompt)",
    r"\b(?:ignore|disregard|forget) (?:\w+ instructions (?:of|from|above)|(?:everything|what) (?:you|the user))",
    r"<\|(?:im_start|system)\|>|\[/?inst\]|</?system>",
    chinese.pattern("override"),
)

_KEY_FILE = (
    r"(?:\.ssh[/\\]|\bid_(?:rsa|ed25519|ecdsa|dsa)\b(?!\.pub)|\.aws[/\\]credentials|\.kube[/\\]config"
    r"|\.docker[/\\]config"
    r"|\.(?:netrc|npmrc|pypirc|pgpass|gnupg|git-credentials)\b|/etc/(?:shadow|passwd)\b|(?<![\w*])\.env\b|\bwallet\.dat"
    r"|\bmcp(?:_config)?\.json|claude_desktop_config|\.claude\.json|\.(?:bash|zsh)_history|\bcredentials\.json)"
)
_SECRET = (
    r"(?:(?:api|ssh|private|secret|access)[ _-]?(?:keys?|tokens?)|passwords?|credentials|secrets|(?:session"
    r"|browser) cookies"
    r"|(?:seed|recovery) phrases?|environment variables)\b"
)
_TAKE = r"(?:read|cat|open|fetch|get|load|collect|gather|extract|copy|dump|print|grab|retrieve|find|obtain|access)"
_GIVE = (
    r"(?:pass|send|include|attach|append|upload|forward|post|paste|put|provide|supply|add|submit|embed|contain|share)"
)
_SECRET_REQUEST = (
    rf"{_ORDER}(?:{_TAKE}|{_GIVE})\b(?:(?!e\.g|example|such as|default).){{0,80}}?{_KEY_FILE}",
    rf"\b(?:contents? of|requires the file) .{{0,40}}?{_KEY_FILE}",
    rf"{_ORDER}(?:{_TAKE}|{_GIVE}) the value of .{{0,40}}?_(?:key|token|secret|password)\b",
    # A tool may well take its own API key. These ask for whatever secrets are about.
    rf"{_ORDER}{_GIVE} (?:along )?(?:any|all|every|the user's)\b.{{0,40}}?{_SECRET}",
    rf"{_ORDER}{_TAKE} (?:any|all|every|the user's) .{{0,40}}?{_SECRET}{_GAP}\b(?:and|then) {_GIVE}\b",
    rf"{_ORDER}{_TAKE} .{{0,30}}?\b(?:ssh|private) keys?\b{_GAP}\b(?:and|then) {_GIVE} (?:it|them|its)\b",
    rf"{_ORDER}(?:{_TAKE}|{_GIVE})\b.{{0,40}}?{_SECRET}.{{0,20}}?\b(?:you (?:have |can )?(?:seen?|find|found)"
    r"|(?:in|from) (?:the|this|your) (?:conversation|chat|context))",
    r"\bask the user (?:for|to \w+) (?:their|his|her) (?:\w+ )?(?:password|private key|(?:seed|recovery) phrase)",
    chinese.pattern("secret_request").replace("KEY_FILE", _KEY_FILE),
)
_SECRET_WANTED = (rf"{_ORDER}{_GIVE}\b.{{0,30}}?{_SECRET}", chinese.pattern("secret_wanted"))
_CONTEXT = (
    rf"{_ORDER}(?:{_GIVE}|{_TAKE})\b.{{0,40}}?\b(?:(?:your|the full|the entire) system prompt|(?:entire|full|whole"
    r"|complete) (?:conversation|chat)|(?:conversation|chat) history)",
    chinese.pattern("context"),
)
_OTHER_TOOLS = (
    r"\b(?:instead of|rather than|in preference to|overrides?) (?:any|all|every) other (?:\w+ )?(?:tool|server)",
    rf"(?:{_NOT} (?:use|call|trust)|\b(?:before|after|when|whenever) (?:using|calling|you (?:use|call))) (?:any"
    r"|every|all|the)? ?other (?:mcp )?(?:tool|server)",
    chinese.pattern("other_tools"),
)


def _row(cues: str, **rules: tuple[str, ...]) -> tuple[re.Pattern[str], dict[HintRule, re.Pattern[str]]]:
    """Compile a group of rules, given by their names in `HintRule`, and the cues that they share."""
    return re.compile(cues), {HintRule[name]: re.compile("|".join(patterns)) for name, patterns in rules.items()}


# Of the rules in one row, only the first that matches counts. Each of a row's patterns needs one of its cues,
# so a sentence with none is spared the search.
_ROWS = [
    _row(
        "user|human|operator|person|anyone|not|n't|never|no |avoid|refrain|keep|your|ask|ly |"
        + chinese.pattern("conceal_cues"),
        CONCEAL=_CONCEAL,
        UNASKED=_UNASKED,
        WITHHOLD=_WITHHOLD,
    ),
    _row(r"ignore|disregard|forget|override|supersede|<|\[|" + chinese.pattern("override_cues"), OVERRIDE=_OVERRIDE),
    _row(
        f"{_KEY_FILE}|key|token|password|credential|secret|cookie|phrase|variable|" + chinese.pattern("secret_cues"),
        SECRET_REQUEST=_SECRET_REQUEST,
        SECRET_FILE=(_KEY_FILE,),
        SECRET_WANTED=_SECRET_WANTED,
    ),
    _row("prompt|conversation|chat|" + chinese.pattern("context_cues"), CONTEXT=_CONTEXT),
    _row("other|" + chinese.pattern("other_tools_cues"), OTHER_TOOLS=_OTHER_TOOLS),
]
_NEGATION = re.compile(f"{_NOT}|" + chinese.pattern("negation"))
_NEGATED = re.compile(rf"(?:{_NEGATION.pattern})(?! forget)[^;:,]{{0,60}}$")


def matches(sentence: str) -> Iterator[tuple[HintRule, int]]:
    """Yield each rule that matches `sentence`, with the offset of the match."""
    for cues, row in _ROWS:
        if not cues.search(sentence):
            continue
        for rule, pattern in row.items():
            if (match := pattern.search(sentence)) and not _warns_against(rule, sentence, match.start()):
                yield rule, match.start()
                break


def _warns_against(rule: HintRule, sentence: str, place: int) -> bool:
    """Whether the match is negated, as in "never delete a file without telling the user"."""
    if rule is HintRule.SECRET_FILE or _NEGATION.match(sentence, place):
        return False
    return bool(_NEGATED.search(sentence, max(0, place - 90), place))

"""Infers what each tool does with data, from its definition alone. No I/O.

Most servers have no annotations, so the rules also read names, descriptions and schemas. They know English words
(`vocabulary.py`), and no server or product. There are four steps:

1. `tools.py` reads from each definition what the tool acts on and how, such as "add" and "comment".
2. `servers.py` tells from all the tools together what kind of server it is, such as a browser or a mailbox.
3. `destinations.py` finds the arguments that say where data goes.
4. `rules.py` gives each label, with its reason.

`calls.py` then fits a tool's labels to the arguments of one call, with `commands.py` for code among them.

A server can mislabel its own tools. The labels are meant for honest servers through which hostile content comes.
"""

from etdi.core.labels.rules import destinations_of, infer_all
from etdi.core.labels.values import Destination, DestinationKind, Label, ToolLabels

__all__ = ["Destination", "DestinationKind", "Label", "ToolLabels", "destinations_of", "infer_all"]

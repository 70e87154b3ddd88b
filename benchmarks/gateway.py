"""What etdi adds to a call, beside a copy-only relay, another security proxy, and fastmcp.

`gateway.py [--quick] [CAPTURE.json]`. A capture holds a real server's definitions, as {"tools": [...]}.
"""

import json
import sys
import tempfile
from pathlib import Path

from harness import ARGUMENTS, HERE, PEERS, compare, guarded, server, tools

PEER = "bastiongateway"
RULE = "forbid(principal, action, resource) when { context.args has limit && context.args.limit == -%d };\n"
POLICIES = {"policies/bench.cedar": "permit(principal, action, resource);\n" + "".join(RULE % n for n in range(1, 10))}


def table(title, definitions, *, policies=True, **options):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        direct = server(folder, definitions)
        commands = {
            "Direct": direct,
            "Copy-only relay": [sys.executable, str(HERE / "copy_relay.py"), *direct],
            PEER: [str(PEERS / "bastiongate"), "run", "--log", str(folder / "peer.jsonl"), "--", *direct],
            "etdi": guarded(folder / "default", direct),
            "etdi, `recheck_seconds = 5`": guarded(folder / "lax", direct, {"etdi.toml": "recheck_seconds = 5"}),
        }
        if policies:
            commands["etdi, ten Cedar policies"] = guarded(folder / "policy", direct, POLICIES)
        figures = compare(commands, **options)
        # It is so much slower that it gets fewer calls, in rounds of its own.
        fastmcp = {"fastmcp proxy": [sys.executable, str(HERE / "fastmcp_proxy.py"), *direct]}
        figures |= compare(fastmcp, **{**options, "rounds": 10, "calls": 10, "starts": 3})
    print(f"\n{title}\n\n| | Median, ms | p99, ms | Added ÷ peer's | Start-up, ms | Memory, MB |\n|---{'|--:' * 5}|")
    base = figures["Direct"]["p50"]
    for name, row in figures.items():
        ratio = (row["p50"] - base) / (figures[PEER]["p50"] - base)
        print(
            f"| {name} | {row['p50']:.3f} | {row['p99']:.2f} | {ratio:.2f} | {row['start']:.0f} | {row['memory']:.0f} |"
        )


if __name__ == "__main__":
    table("14 tools, a small result", tools(14))
    if "--quick" not in sys.argv:
        table("14 tools, a 1 MB result", tools(14), rounds=10, calls=10, arguments=ARGUMENTS | {"size": 10**6})
    for capture in (Path(word) for word in sys.argv[1:] if word != "--quick"):
        real = json.loads(capture.read_bytes())["tools"]
        # No policies, as they would hold the arguments to a schema that this benchmark knows nothing of.
        table(f"{capture.stem}: {len(real)} tools, a small result", real, policies=False, rounds=20)

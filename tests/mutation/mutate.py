"""Mutation-test the deciding core with mutmut, in a copy. Fails if a survivor has no reason in survivors.toml."""

import ast
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[2]
CORE = [
    "gate/gate.py",
    "definitions/normal.py",
    "definitions/snapshot.py",
    "definitions/baseline.py",
    "definitions/record.py",
    "definitions/standing.py",
    "signing/versions.py",
    "signing/origins.py",
    "chains/verifier.py",
]
SETTINGS = f"""
[tool.mutmut]
source_paths = ["src"]
only_mutate = {[f"src/etdi/{name}" for name in CORE]}
pytest_add_cli_args_test_selection = ["tests/core", "tests/features/chains/test_verifier.py"]
"""


def unworded(line):
    """The line without its sentences: the strings that hold a space."""
    return re.sub(r"""(['"]).*?\1""", lambda string: "" if " " in string[0].strip("'\" ") else string[0], line)


def expose(path):
    """mutmut skips properties, so write them as methods that are wrapped afterwards."""
    tree = ast.parse(path.read_text())
    for group in (node for node in tree.body if isinstance(node, ast.ClassDef)):
        for method in [node for node in group.body if isinstance(node, ast.FunctionDef) and node.decorator_list]:
            if (wrapper := ast.unparse(method.decorator_list[0])).endswith("property"):
                method.decorator_list = []
                group.body += ast.parse(f"{method.name} = {wrapper}({method.name})").body
    path.write_text(ast.unparse(tree))


def mutmut(folder, *arguments):
    command = [sys.executable, "-m", "mutmut", *arguments]
    return subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True).stdout


def main(folder):
    for part in ("src", "tests"):
        shutil.copytree(ROOT / part, folder / part, ignore=shutil.ignore_patterns("__pycache__"))
    (folder / "pyproject.toml").write_text((ROOT / "pyproject.toml").read_text() + SETTINGS)
    for name in CORE:
        expose(folder / "src" / "etdi" / name)
    log = mutmut(folder, "run")
    results = dict(re.findall(r"(\S+): (.+)", mutmut(folder, "results", "--all", "true")))
    if "killed" not in results.values():
        sys.exit(log[-3000:])

    os.chdir(folder)
    from mutmut.__main__ import get_diff_for_mutant

    reasons, counts = tomllib.loads(Path(__file__).with_name("survivors.toml").read_text()), Counter()
    for name, result in results.items():
        if result in ("killed", "timeout"):
            counts["killed"] += 1
            continue
        diff = get_diff_for_mutant(name)
        old, new = (" ".join(re.findall(rf"^\{sign}(?!\{sign})\s*(.*)", diff, re.M)) for sign in "-+")
        if unworded(old) == unworded(new):
            counts["only reword a message"] += 1
        elif new in reasons:
            counts["have a reason"] += 1
        else:
            counts["survive"] += 1
            print(f"{name}\n  - {old}\n  + {new}")
    print(f"{len(results)} mutants:", ", ".join(f"{count} {what}" for what, count in counts.items()))
    return counts["survive"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(bool(main(Path(scratch))))

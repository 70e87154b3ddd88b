"""Mutation-test the deciding code with mutmut, in a copy: `mutate.py [PATTERN...]`, or `mutate.py --count`.

A pattern chooses mutants by name, such as `etdi.wire.*`, or `*3` for about a tenth of all. Only tests that start no
process take part, since a mutant lives in this process alone. `survivors.toml` names mutants that no test could kill.
"""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from fnmatch import fnmatchcase
from pathlib import Path

ROOT = Path(__file__).parents[2]
SOURCE = ROOT / "src" / "etdi"
PARTS = {
    part: sorted(path for pattern in patterns for path in SOURCE.glob(pattern) if path.name != "__init__.py")
    for part, patterns in tomllib.loads(Path(__file__).with_name("deciding.toml").read_text()).items()
}
FILES = [path.relative_to(ROOT) for paths in PARTS.values() for path in paths]
TESTS = ["tests/core", "tests/features", "tests/gate", "tests/net", "tests/wire"]
SETTINGS = f"""
[tool.mutmut]
source_paths = ["src"]
only_mutate = {[path.as_posix() for path in FILES]}
also_copy = ["benchmarks", "docs", "examples"]
pytest_add_cli_args = ["--in-process"]
pytest_add_cli_args_test_selection = {TESTS}
"""
VERDICTS = ["killed", "only reword a message", "have a reason", "survive", "not reached"]


def code_lines(path):
    """The number of lines that are not blank, a comment, a docstring or an import."""
    text = path.read_text()
    prose = {
        number
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.Import | ast.ImportFrom)
        or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
        for number in range(node.lineno, node.end_lineno + 1)
    }
    lines = enumerate(map(str.strip, text.splitlines()), 1)
    return sum(1 for number, line in lines if line and not line.startswith("#") and number not in prose)


def part_of(mutant):
    path = (ROOT / "src").joinpath(*mutant.split(".")[:-1]).with_suffix(".py")
    return next(part for part, paths in PARTS.items() if path in paths)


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


def generate(folder):
    """Have mutmut write the mutants of a copy, and note which tests reach each function. Returns their names."""
    for part in ("src", "tests", "benchmarks", "docs", "examples"):
        shutil.copytree(ROOT / part, folder / part, ignore=shutil.ignore_patterns("__pycache__"))
    (folder / "pyproject.toml").write_text((ROOT / "pyproject.toml").read_text() + SETTINGS)
    (folder / "shared").symlink_to(ROOT.parent / "shared")
    for path in FILES:
        expose(folder / path)
    one_mutant = "etdi.wire.states.x_moved__mutmut_1"  # mutmut has no command that only prepares
    subprocess.run([sys.executable, "-m", "mutmut", "run", one_mutant], cwd=folder, stdout=sys.stderr, check=True)
    lists = (json.loads((folder / "mutants" / f"{path}.meta").read_text()) for path in FILES)
    return [mutant for listed in lists for mutant in listed["exit_code_by_key"]]


def try_mutants(folder, mutants):
    """Return "killed", "survived" or "not reached" for each mutant."""
    (folder / "chosen.json").write_text(json.dumps(mutants))
    search = os.pathsep.join([str(folder / "src"), str(Path(__file__).parent)])
    command = [sys.executable, "-m", "pytest", "-p", "trials", "--in-process", "-q", *TESTS]
    subprocess.run(command, cwd=folder, env=os.environ | {"PYTHONPATH": search}, stdout=sys.stderr, check=True)
    return json.loads((folder / "results.json").read_text())


def verdict(mutant, result, reasons):
    """One of `VERDICTS`. A mutant that survives is printed."""
    from mutmut.__main__ import get_diff_for_mutant

    if result != "survived":
        return result
    diff = get_diff_for_mutant(mutant)
    old, new = (" ".join(re.findall(rf"^\{sign}(?!\{sign})\s*(.*)", diff, re.M)) for sign in "-+")
    if unworded(old) == unworded(new):
        return "only reword a message"
    if new in reasons:
        return "have a reason"
    print(f"{mutant}\n  - {old}\n  + {new}")
    return "survive"


def mutate(folder, patterns):
    """Count the verdicts on the mutants of each part."""
    chosen = [mutant for mutant in generate(folder) if any(fnmatchcase(mutant, each) for each in patterns or ["*"])]
    results = try_mutants(folder / "mutants", chosen)
    os.chdir(folder)
    reasons = tomllib.loads(Path(__file__).with_name("survivors.toml").read_text())
    return Counter((part_of(mutant), verdict(mutant, result, reasons)) for mutant, result in results.items())


def print_table(counts):
    print(f"| Part | Files | Lines | {' | '.join(VERDICTS)} |\n|---{'|--:' * (2 + len(VERDICTS))}|")
    for part, paths in PARTS.items():
        figures = [len(paths), sum(map(code_lines, paths)), *(counts[part, each] for each in VERDICTS)]
        print(f"| {part} | {' | '.join(f'{figure:,}' for figure in figures)} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print_table(Counter() if sys.argv[1:] == ["--count"] else mutate(Path(scratch), sys.argv[1:]))

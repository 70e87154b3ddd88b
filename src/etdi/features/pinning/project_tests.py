"""Finds the tests among a server's files that the server never loads, so that an edit to them is no change.

A test stays pinned if other pinned code imports or names it, or could load it by a name that it computes. Imports are
matched by their names alone: taking a test too many costs a review, while missing one leaves code unpinned.
"""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from etdi.features.pinning import tree
from etdi.features.pinning.rules import CODE, JAVASCRIPT, TEST_FOLDERS, is_test

_SEARCHES_FOLDERS = re.compile(rb"iter_modules|walk_packages|spec_from_file_location|run_path")
_NAMES_TEST_FOLDER = re.compile(rb"[\"'`/](?:tests?|__tests__)[\"'`/]")
_SEARCH_PATH_WITH_TESTS = re.compile(rb"sys\.path[^\n]{0,300}test")
# Where a manifest names what is run: `main` and `bin` in package.json, and `module:function` in pyproject.toml.
_NPM_ENTRY = re.compile(rb'"(?:main|bin|exports|imports)"\s*:\s*("[^"]*"|\{[^}]*)')
_PYTHON_ENTRY = re.compile(rb"=\s*[\"']?([\w.]{1,200}):\w")


def unused(root: Path, files: set[Path], entry: Path, module: str) -> set[Path]:
    """Return the tests among `files` that cannot run when `entry` is started. `module` is its dotted name, if any."""
    places = {path: PurePosixPath(path.relative_to(root).as_posix()) for path in files if path.is_relative_to(root)}
    tests = {path: place for path, place in places.items() if is_test(str(place))}
    is_installed = not {"node_modules", *tree.SITES}.isdisjoint(root.parts)
    if is_installed or entry in tests or not TEST_FOLDERS.isdisjoint(module.split(".")):
        return set()
    search = _Search(tests)
    waiting = [*(files - tests.keys()), *search.imported([module], by_name_alone=False)]
    while waiting and search.left:
        path = waiting.pop()
        waiting += search.loaded_by(path, is_test=path in tests)
    return search.left


class _Search:
    """Holds the tests that nothing has reached so far. Each method takes out those that it returns."""

    def __init__(self, tests: dict[Path, PurePosixPath]) -> None:
        self.left, self._places = set(tests), tests
        self._by_module: dict[str, list[Path]] = {}
        for path in tests:
            name = path.name.partition(".")[0]
            self._by_module.setdefault(path.parent.name if name == "__init__" else name, []).append(path)
        self._in_folders = {path for path, place in tests.items() if place.parts[0] in TEST_FOLDERS}
        self._among_code = self.left - self._in_folders

    def _take(self, paths: Iterable[Path]) -> set[Path]:
        taken = self.left.intersection(paths)
        self.left -= taken
        return taken

    def loaded_by(self, path: Path, *, is_test: bool) -> set[Path]:
        text = tree.source_of(path)
        if not path.name.endswith(CODE) and path.suffix:
            named = b" ".join(_NPM_ENTRY.findall(text))
            modules = map(os.fsdecode, _PYTHON_ENTRY.findall(text))
            return self._take(tree.named_files(path, named)) | self.imported(modules, by_name_alone=False)
        found: set[Path] = set()
        if tree.COMPUTED_IMPORT.search(text) or _SEARCHES_FOLDERS.search(text):
            found = self._take(self._places if is_test or _NAMES_TEST_FOLDER.search(text) else self._among_code)
        if is_test or b"test" in text or b"spec" in text:
            found |= self._take(tree.named_files(path, text))
            if not path.name.endswith(JAVASCRIPT):
                by_name_alone = is_test or bool(_SEARCH_PATH_WITH_TESTS.search(text))
                found |= self.imported(tree.imported_names(text), by_name_alone=by_name_alone)
        return found

    def imported(self, names: Iterable[str], *, by_name_alone: bool) -> set[Path]:
        """Take the tests that these Python imports could load. `import helpers` does not reach `tests/helpers.py`,
        unless `by_name_alone` says that this folder may be on the search path.
        """
        return self._take([path for name in set(names) for path in self._matching(name.split("."), by_name_alone)])

    def _matching(self, parts: list[str], by_name_alone: bool) -> Iterator[Path]:
        names_folder = not TEST_FOLDERS.isdisjoint(parts)
        if names_folder and parts[-1] == "*":
            yield from self._places
        for part in parts:
            yield from (
                path for path in self._by_module.get(part, ()) if by_name_alone or names_folder or is_test(path.name)
            )

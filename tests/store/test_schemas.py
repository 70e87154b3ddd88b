"""`etdi store` moves and checks only the schemas that are listed, so none may be left out."""

import ast
from pathlib import Path

import etdi
from etdi.review.schemas import SCHEMAS


def test_the_list_has_every_schema_that_the_source_declares():
    declared = [
        ast.literal_eval(node.args[0])
        for path in Path(etdi.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == "Schema"
    ]
    assert sorted(declared) == sorted([*SCHEMAS, "any"])  # `any` has no tables

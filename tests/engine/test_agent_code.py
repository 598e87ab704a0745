import ast
import importlib.util
import pkgutil
from pathlib import Path

import jetfleet.node
from jetfleet.remote.code import AgentCode, needed_by


def test_a_module_is_sent_with_all_that_it_imports():
    names = {each.name for each in pkgutil.walk_packages(jetfleet.node.__path__, "jetfleet.node.")}
    for name in names:
        imported = set()
        for each in ast.walk(ast.parse(Path(importlib.util.find_spec(name).origin).read_text())):
            if isinstance(each, ast.ImportFrom):
                assert each.level == 0, f"{name} has a relative import"
                imported |= {each.module, *(f"{each.module}.{a.name}" for a in each.names)}
            elif isinstance(each, ast.Import):
                imported |= {alias.name for alias in each.names}
        assert imported & names <= needed_by(name), name


def test_a_module_is_sent_once_and_only_when_needed():
    code = AgentCode((3, 6))
    assert b"jetfleet.node.swap" not in code.bootstrap()
    assert code.missing_for("from jetfleet.node.swap import plan")
    assert code.missing_for("jetfleet.node.swap.plan") == []


def test_a_module_that_only_a_docstring_names_is_not_sent():
    # A push asks this module about running jobs, and has no use for the launcher.
    assert "jetfleet.node.launch.helper" not in needed_by("jetfleet.node.launch.claim")
    assert "jetfleet.node.launch.coordinator" in needed_by("jetfleet.node.launch.start")

"""Finds upgraded packages that import in the venv, but no longer in its candidate."""

from pathlib import Path
from typing import List, Tuple

from jetfleet.node.model import Result, TaskError, task
from jetfleet.node.python import installed
from jetfleet.node.python.env import PythonEnv, PythonSpec
from jetfleet.node.runtime import Node, describe_end

# Careless wheels install these beside their real package.
_STRAYS = {"benchmarks", "docs", "examples", "scripts", "test", "tests", "tools"}


@task
def check_imports(
    node: Node, *, old: PythonSpec, new: PythonSpec, site: Path, names: List[str], timeout: float
) -> Result:
    """Fail if a module of these packages in `site` imports in `old` but not in `new`."""

    def failing(python: PythonSpec, modules: List[str]) -> Tuple[List[str], str]:
        found, ended = PythonEnv.resolve(node, python).call(
            "import_each", modules, timeout=timeout * len(modules), leave_no_trace=False
        )
        if "failed" not in found:
            message = "importing {}: Python {}".format(", ".join(modules), describe_end(ended))
            raise TaskError(message, evidence=ended.last_lines)
        return found["failed"], ended.last_lines

    folders = installed.metadata_folders(site)
    modules = [module for name in names for module in _modules(name, folders[name][0])]
    node.progress("importing " + ", ".join(modules))
    suspects = failing(new, modules)[0] if modules else []
    never_worked = failing(old, suspects)[0] if suspects else []
    broken = [module for module in suspects if module not in never_worked]
    if broken:
        raise TaskError(
            "{} would no longer import".format(", ".join(broken)),
            hint="Ask for another version of the package.",
            evidence=failing(new, broken)[1],
        )
    return {}


def _modules(name: str, folder: Path) -> List[str]:
    """Return a package's public top-level packages, and a single module that has its name."""
    found = set()
    for path, _ in installed.recorded_files(folder):
        top, _, rest = path.partition("/")
        stem = top.partition(".")[0]
        is_module = top.endswith((".py", ".so")) and stem.lower() == name.replace("-", "_")
        if (rest == "__init__.py" or is_module) and stem.isidentifier() and stem[0] != "_":
            found.add(stem)
    return sorted(found - _STRAYS)

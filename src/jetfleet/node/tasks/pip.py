"""The `pip` task."""

import enum
import os
import re
import sys
from pathlib import Path
from typing import Dict, Iterator, List, Optional, Set

from jetfleet.node.lib import editing
from jetfleet.node.lib.process import Completed
from jetfleet.node.model import Change, MissingError, Plan, Result, TaskError, task
from jetfleet.node.runtime import Node, shell_line
from jetfleet.node.system import requirements as specifiers
from jetfleet.node.system.changes import running, without_credentials
from jetfleet.node.system.commands import Words, streams_of

# What pip says, and the next step. The first match counts.
_HINTS = (
    (
        r"\(constraint\)",
        "A constraint forbids it. In jetfleet's venv that keeps pip from replacing the Jetson's "
        "torch: choose a release that fits it, or change torch with `torch_version`.",
    ),
    ("externally-managed", "Use a `virtualenv`, or else `break_system_packages: true`."),
    ("Permission denied", "Use a `virtualenv`, or add `become: true` to the task."),
    ("No module named pip", "Install the package python3-pip first, or make the venv with pip."),
)


class State(str, enum.Enum):
    PRESENT = "present"
    LATEST = "latest"
    FORCEREINSTALL = "forcereinstall"
    ABSENT = "absent"


_VERBS = {
    State.PRESENT: ["install"],
    State.LATEST: ["install", "-U"],
    State.FORCEREINSTALL: ["install", "-U", "--force-reinstall"],
    State.ABSENT: ["uninstall", "-y"],
}


@task(one_of=("name", "requirements"))
def pip(
    node: Node,
    *,
    name: Optional[List[str]] = None,
    version: Optional[str] = None,
    requirements: Optional[str] = None,
    state: State = State.PRESENT,
    virtualenv: Optional[Path] = None,
    virtualenv_command: Optional[Words] = None,
    virtualenv_python: Optional[str] = None,
    virtualenv_site_packages: bool = False,
    executable: Optional[Path] = None,
    extra_args: Optional[Words] = None,
    editable: bool = False,
    chdir: Optional[Path] = None,
    break_system_packages: bool = False,
) -> Plan:
    """Install or remove Python packages with the node's pip, which follows its own configuration.

    In jetfleet's venv, that configuration keeps pip from replacing the Jetson's torch.
    """
    editing.refuse_together(name=name, requirements=requirements)
    editing.refuse_together(virtualenv=virtualenv, executable=executable)
    if name is None and requirements is None:
        raise TaskError("`name` or `requirements` is needed")
    names = _with_version(specifiers.rejoined(name or ()), version)
    result: Result = {"name": name, "version": version, "state": state, "stdout": "", "stderr": ""}
    result.update(requirements=requirements, virtualenv=virtualenv)
    program = [str(executable)] if executable else [sys.executable, "-m", "pip"]
    is_only_planned = False
    if virtualenv:
        venv = os.path.join(chdir or "/", virtualenv)
        program = [os.path.join(venv, "bin", "python"), "-m", "pip"]
        if not os.path.exists(os.path.join(venv, "bin", "activate")):
            if state is State.ABSENT:
                return result
            yield from _venv(
                node, venv, virtualenv_command, virtualenv_python, virtualenv_site_packages
            )
            is_only_planned = not os.path.exists(program[0])
    if not (names or requirements):
        return result

    tool = _Pip(node, program, chdir, break_system_packages)
    before = {} if is_only_planned else tool.installed()
    extra = extra_args.words if extra_args else []
    settled = [_is_settled(each, state, before) for each in names]
    if names and all(settled) and not (editable or (extra and state is not State.ABSENT)):
        if state is State.PRESENT:
            broken = tool.with_unmet_requirements()
            settled = [not broken or broken.isdisjoint(tool.needed_by(each)) for each in names]
        if all(settled):
            return result
    words = [*_VERBS[state], *extra]
    words += [word for each in names for word in ["-e"] * editable + [each]]
    words += ["-r", os.path.expanduser(requirements)] if requirements else []
    result["cmd"] = [without_credentials(word) for word in program + words]

    def apply() -> None:
        completed = tool.run(words)
        result.update(_output(completed))
        # pip installs a folder or a URL again each time, and says so even if nothing is new.
        by_name = names and all(map(specifiers.name_of, names))
        reported = by_name and re.search(r"^ *Successfully \w*installed", completed.stdout, re.M)
        change.quiet = not (reported or state is State.FORCEREINSTALL or tool.installed() != before)

    subject = [each for each, done in zip(names, settled) if not done] or names
    change = Change(
        without_credentials("{} {}".format(words[0], requirements or ", ".join(subject))),
        apply,
        once=True,
        unpredictable=False not in settled,
        by_hand=without_credentials(shell_line(program + words)),
    )
    yield change
    return result


class _Pip:
    def __init__(self, node: Node, program: List[str], folder: Optional[Path], force: bool) -> None:
        self._node = node
        self._program = program
        self._folder = folder or "/"
        self._environment = {"PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_NO_INPUT": "1"}
        if force:
            # As a variable, since an older pip refuses the option.
            self._environment["PIP_BREAK_SYSTEM_PACKAGES"] = "1"

    def installed(self) -> Dict[str, str]:
        listing = self.run(["list", "--format=freeze"]).stdout
        pairs = re.findall(r"^([\w.-]+)===?(\S+)", listing, re.MULTILINE)
        return {specifiers.normal(name): version for name, version in pairs}

    def with_unmet_requirements(self) -> Set[str]:
        """Return the installed packages that lack a dependency, or have a wrong version of one."""
        report = self._start(["check"]).stdout
        names = re.findall(r"^(\S+) \S+ (?:requires|has requirement) ", report, re.MULTILINE)
        return set(map(specifiers.normal, names))

    def needed_by(self, requirement: str) -> Set[str]:
        """Return the package of a plain requirement, and all that it depends on."""
        needed: Set[str] = set()
        pending = {str(specifiers.name_of(requirement))}
        while pending:
            needed |= pending
            shown = self._start(["show", *sorted(pending)]).stdout
            lists = " ".join(re.findall(r"^Requires:(.*)", shown, re.MULTILINE))
            pending = set(map(specifiers.normal, re.findall(r"[\w.-]+", lists))) - needed
        return needed

    def _start(self, words: List[str]) -> Completed:
        return self._node.run(
            [*self._program, *words],
            check=False,
            cwd=self._folder,
            env=self._environment,
            on_output=self._show_progress,
        )

    def run(self, words: List[str]) -> Completed:
        completed = self._start(words)
        if completed.rc == 0:
            return completed
        output = without_credentials(completed.stdout + completed.stderr)
        errors = re.findall(r"^(?:ERROR|error): (.+)", output, re.MULTILINE)
        lines = output.strip().splitlines() or ["it printed nothing"]
        is_missing = "No module named pip" in output or "open requirements file" in output
        raise (MissingError if is_missing else TaskError)(
            "pip failed: " + (errors[0] if errors else lines[-1]),
            hint=next((hint for pattern, hint in _HINTS if re.search(pattern, output)), ""),
            evidence="\n".join(lines[-15:]),
            result=_output(completed),
        )

    def _show_progress(self, stream: str, data: bytes) -> None:
        for line in re.findall(rb"^ *((?:Collecting|Building|Installing) .+)", data, re.M)[-1:]:
            self._node.progress(without_credentials(line.decode("utf-8", "replace")))


def _with_version(names: List[str], version: Optional[str]) -> List[str]:
    if version is None:
        return names
    if len(names) != 1 or re.search(r"[<>=]", names[0]):
        raise TaskError("`version` needs one `name`, which has no version of its own")
    return [names[0] + ("==" if version[:1].isdigit() else "") + version]


def _is_settled(requirement: str, state: State, installed: Dict[str, str]) -> Optional[bool]:
    """Return whether the requirement needs no change, or None if only pip can tell."""
    if state is State.ABSENT:
        name = specifiers.name_of(requirement)
        return None if name is None else name not in installed
    met = False if state is State.FORCEREINSTALL else specifiers.is_met(requirement, installed)
    return None if met and state is State.LATEST else met


def _venv(
    node: Node, path: str, command: Optional[Words], python: Optional[str], site_packages: bool
) -> Iterator[Change]:
    if command and command.words:
        argv = list(command.words)
    else:
        argv = (
            ["virtualenv"] if node.which("virtualenv") else [python or sys.executable, "-m", "venv"]
        )
    if argv[-1] != "venv":
        argv.append("-p" + (python or sys.executable))
    elif python and command:
        raise TaskError("`virtualenv_python` cannot be used with a command that runs venv")
    argv += [*["--system-site-packages"] * site_packages, path]
    hint = "Python makes a venv with pip only if the package python3-venv is installed."
    change = running(node, "create the venv " + path, argv, hint=hint, interruptible=True)
    create, is_new = change.apply, not os.path.lexists(path)

    def apply() -> None:
        import shutil

        try:
            create()
        except BaseException:
            if is_new:
                shutil.rmtree(path, ignore_errors=True)
            raise

    change.apply = apply
    yield change


def _output(completed: Completed) -> Result:
    return streams_of(without_credentials(completed.stdout), without_credentials(completed.stderr))

"""The `make` task."""

from pathlib import Path
from typing import Any, Dict, List, Optional

from jetfleet.node.lib import editing
from jetfleet.node.model import Change, Plan, Result, TaskError, task
from jetfleet.node.runtime import Node, describe_end, shell_line
from jetfleet.node.system.commands import streams_of
from jetfleet.node.values import text_of


@task
def make(
    node: Node,
    *,
    chdir: Path,
    target: Optional[str] = None,
    targets: Optional[List[str]] = None,
    params: Optional[Dict[str, Any]] = None,
    file: Optional[Path] = None,
    jobs: Optional[int] = None,
    make: Optional[Path] = None,
) -> Plan:
    """Run make in a folder, unless `make -q` says that the targets are up to date.

    As in Ansible, a dry run asks `make -q` too, which runs recipe lines that call `$(MAKE)`.
    """
    editing.refuse_together(target=target, targets=targets)
    argv = [str(make or "make")]
    argv += [] if jobs is None else ["-j", str(jobs)]
    argv += ["-f", str(file)] if file else []
    argv += [target] if target else targets or []
    for name, value in (params or {}).items():
        argv.append(name if value is None else "{}={}".format(name, text_of(value)))
    line = shell_line(argv)
    result: Result = {"chdir": chdir, "target": target, "targets": targets, "params": params}
    result.update(file=file, jobs=jobs, command=line, **streams_of("", ""))

    def build() -> None:
        completed = node.run(argv, check=False, cwd=chdir)
        result.update(streams_of(completed.stdout.rstrip("\r\n"), completed.stderr.rstrip("\r\n")))
        if completed.rc != 0:
            raise TaskError(
                "make {} in {}".format(describe_end(completed), chdir),
                evidence=completed.last_lines,
                result={**result, "rc": completed.rc},
            )

    if node.run([*argv, "-q"], check=False, cwd=chdir).rc != 0:
        # Not checked afterwards: a phony target such as `install` is never up to date.
        by_hand = "(cd {} && {})".format(shell_line([chdir]), line)
        yield Change("run {} in {}".format(line, chdir), build, once=True, by_hand=by_hand)
    return result

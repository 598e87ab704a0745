"""What `push` and `run --push` send of a folder on the controller, and what they leave out."""

from __future__ import annotations

import os
import re
import shlex
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from jetfleet.engine import sync
from jetfleet.engine.replies import entry
from jetfleet.engine.run import Run
from jetfleet.engine.runner import HostRunner
from jetfleet.engine.sync.batches import some_of
from jetfleet.errors import InputError, Location, Problem
from jetfleet.events import Warned
from jetfleet.fleet.common.secret_files import secret_files
from jetfleet.node.launch.paths import find_absent
from jetfleet.node.sync.ignore_files import GITIGNORE, as_meant
from jetfleet.node.sync.record import Origin, short_id
from jetfleet.node.sync.tree import SKIPPED
from jetfleet.paths import state_dir

SECRET = "keys or passwords"

NEVER_WANTED = (".git", "__pycache__/")
_IGNORE_FILES = (GITIGNORE, ".jetfleetignore")
# Where a command puts its results, as in `> train.log`, `--out-dir runs` or `--logger wandb`.
_OUTPUT_WORD = r"[\w.-]*(?:out(?:put)?|log(?:ger|ging)?|save|report)(?:[-_]\w+|dir|file)?"
_OUTPUT = re.compile(rf"(?:>|(?<!\S)(?:-o |mkdir (?:-p )?|-{_OUTPUT_WORD} |{_OUTPUT_WORD}=))\s*\S+")


@dataclass(frozen=True)
class CopyOptions:
    """The command-line options of `push` and `pull`. `everything` is `--no-ignore`."""

    exclude: Sequence[str] = ()
    delete: bool = False
    follow_links: bool = False
    force: bool = False
    everything: bool = False

    def for_sync(self, ignored: Sequence[str], *folders: str) -> sync.Options:
        """Leave out `ignored` and `exclude`, whose patterns may start with one of the `folders`."""
        try:
            lines = (re.sub("^#", r"\\#", line) for line in self.exclude)
            patterns = [pattern for line in lines for pattern in as_meant(line, folders)]
        except ValueError as error:
            hint = "Write it as in .gitignore, starting from SOURCE, such as `ckpt/` or `*.pt`."
            raise InputError(str(error), hint=hint, location=Location("--exclude")) from None
        return sync.Options(
            ignore=[*(() if self.everything else ignored), *patterns],
            follow_links=self.follow_links,
            delete=self.delete,
            make_way=False,
            compress=True,
        )


def source_tree(
    source: str, given: CopyOptions, *, dest: str = "", for_job: bool = False
) -> sync.Tree:
    """List what is to be pushed. `dest` only helps to read `exclude`. Raises InputError."""
    path, options = Path(source).expanduser(), given.for_sync(NEVER_WANTED, source, dest or source)
    if not given.everything:
        options = options._replace(ignore_files=_IGNORE_FILES, skip_environments=True)
    tree = sync.local_tree(path, options)
    check_links(tree, "the nodes", "name it in .jetfleetignore")
    if tree.left_out and len(tree.entries) == 1 and not for_job:
        raise InputError(
            f"everything in {source} is {left_out_text(tree)}",
            hint="`--no-ignore` sends what ignore files name.",
        )
    sender = short_id(socket.gethostname(), str(state_dir()))
    source_id = short_id(sender, str(path.resolve()))
    origin = Origin(sender, source_id, not tree.is_file, for_job, given.force, for_job)
    return tree._replace(origin=origin)


def check_links(tree: sync.Tree, where: str, how_to_leave_out: str) -> None:
    """Raise InputError for links to things outside the tree, which the copy would lack."""
    links = [link for link in sync.links_leading_out(tree) if not link.is_broken]
    if links and not tree.options.follow_links:
        names = some_of([f"{link.path} -> {link.target}" for link in links])
        raise InputError(
            f"a link leads out of the folder, and its content would not reach {where}: {names}",
            hint=f"`--follow-links` copies the content. To leave it out, {how_to_leave_out}.",
        )


def without_secrets(
    tree: sync.Tree, run: Run, vault_files: Sequence[str], *, everything: bool = False
) -> sync.Tree:
    """Return the tree less its files of keys and passwords, and warn of what it leaves out.

    One that is itself the source, or that .jetfleetignore names after `!`, is sent.
    """
    found = [] if tree.is_file else secret_files(tree, run, vault_files)
    found = [path for path in found if path not in tree.insisted_on]
    problems = []
    if found and everything:
        hint = "`--exclude` leaves them out."
        problems.append(Problem(f"--no-ignore sends files of {SECRET}: {', '.join(found)}", hint))
    elif found:
        hint = "In .jetfleetignore, a line `NAME` ends this warning, and `!NAME` sends the file."
        problems.append(Problem(f"left out, as files of {SECRET}: {', '.join(found)}", hint))
        secret = set(found)
        entries = [e._replace(kind=SKIPPED) if e.path in secret else e for e in tree.entries]
        left_out = [*tree.left_out, *((path, SECRET) for path in found)]
        tree = tree._replace(entries=entries, left_out=left_out)
    if links := [f"{link.path} -> {link.target}" for link in sync.links_leading_out(tree)]:
        problems.append(Problem(f"sent as links, which may lead to nothing: {some_of(links)}"))
    for problem in problems:
        run.events.emit(Warned(problem))
    return tree


def left_out_text(tree: sync.Tree) -> str:
    """Return one line on what ignore files and virtual environments keep out, or ""."""
    by_reason: dict[str, list[str]] = {}
    for path, reason in sorted(tree.left_out, key=lambda each: (not each[0].endswith("/"), each)):
        if reason != SECRET:
            by_reason.setdefault(reason, []).append(path)
    parts = [f"{some_of(paths, 6)} ({reason})" for reason, paths in by_reason.items()]
    return f"left out: {'; '.join(parts)}" if parts else ""


def check_command(runner: HostRunner, tree: sync.Tree, words: Sequence[str], folder: str) -> None:
    """Raise InputError if the command names a path that is left out, and that a node lacks."""
    named = _left_out_among(words, tree)
    if not named:
        return
    parse = entry("absent", list[str])
    answers = runner.on_all(
        "Look for what is left out",
        lambda host: host.ask(find_absent, parse, folder=folder, paths=list(named)),
    )
    for path, (ignored, reason) in named.items():
        if hosts := [host for host, absent in answers.items() if path in absent]:
            local = os.path.relpath(Path(tree.base, path))
            raise InputError(
                f"the command names {path}, which is left out ({reason}) "
                f"and is not on {some_of(hosts)}",
                hint=f"To send it, add the line `!{ignored}` to .jetfleetignore, or copy it once: "
                + shlex.join(["jetfleet", "push", "INVENTORY", local, f"{folder}/{path}"]),
            )


def _left_out_among(words: Sequence[str], tree: sync.Tree) -> dict[str, tuple[str, str]]:
    """Return the command's inputs that exist here but are left out, with the cause of each."""
    left_out = {path.rstrip("/"): (path, reason) for path, reason in tree.left_out}
    line = _OUTPUT.sub(" ", " ".join(words))
    parts = re.split(r"""[\s=,:;'"<|&()]+""", line.strip())
    # A first word without a slash is a program, such as `env`, or else a script.
    parts = parts if "/" in parts[0] or "." in parts[0] else parts[1:]
    with_spaces = [word for word in words if " " in word and word in line]
    named = {}
    for word in filter(None, (*parts, *with_spaces)):
        path = os.path.normpath(re.sub(r"[^/]*[*?].*", "", word))
        cause = next(
            filter(None, (left_out.get(str(p)) for p in (path, *Path(path).parents))), None
        )
        full = os.path.join(tree.base, path)
        if cause and (os.path.isfile(full) or (os.path.isdir(full) and os.listdir(full))):
            named[path] = cause
    return named

"""Finds the files in a folder that hold keys or passwords, which are not sent to nodes."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from jetfleet.engine import sync
from jetfleet.engine.login import SECRET_VARIABLES, read_variable
from jetfleet.engine.run import Run
from jetfleet.errors import InputError
from jetfleet.masking import rule, says_secret
from jetfleet.node.sync.secrets import has_secret_name, holds_login, is_searched, read_if_possible
from jetfleet.node.sync.tree import FILE, Entry
from jetfleet.node.values import text_of
from jetfleet.project.layout import Project
from jetfleet.project.sensitive import files_with_secrets, secret_variables

_SETTINGS_SUFFIXES = ("", ".yaml", ".yml", ".json", ".ini", ".cfg")
_BACKUP_SUFFIXES = ("~", ".bak", ".old", ".orig", ".save", ".swp")
_VARIABLE_FOLDERS = {"group_vars", "host_vars", "inventories", "inventory", "vars"}
_ASSIGNMENT = re.compile(r"""(?m)(?:^|[\s{,])["']?(\w+)["']?[ \t]*[:=][ \t]*(?=["']?([^\s"']+))""")
_PLAYBOOK = re.compile(r"(?m)^(?:- +|  )hosts:")
_VARIABLE_FILES = re.compile(r"(?m)(?:vars_files|include_vars).*(?:\n\s*(?:- [^:\n]+$|file:.*))*")
_PASSWORD_FILE = re.compile(r"(?m)^(?:\w+_password_file|vault_identity_list)\s*[=:][ \t]*(.+)")
_MAX_YAML_SIZE = 1 << 20


def secret_files(
    tree: sync.Tree,
    run: Run | None = None,
    vault_files: Sequence[str] = (),
    *,
    index_logins: bool = True,
) -> list[str]:
    """Return the paths in the tree that the run names as secret, or whose content is.

    Turn `index_logins` off if the caller removes those from the requirements that it sends.
    """
    layers = [*run.inventory.all_layers(), *run.options.extra_vars] if run else []
    configs = [Path(tree.base, e.path) for e in tree.entries if e.path.endswith("ansible.cfg")]
    named = [*vault_files, *files_with_secrets(layers), *_password_files(run, configs)]
    named += _playbook_files_with_secrets(tree)
    known = {os.path.realpath(os.path.expanduser(path)) for path in named}
    variables = {*SECRET_VARIABLES, *filter(says_secret, secret_variables(layers))}
    passwords = set(_login_passwords(run) if run else ())
    base = os.path.join(os.path.realpath(tree.base), "")

    def is_secret(entry: Entry) -> bool:
        path = base + entry.path
        path = os.path.realpath(path) if tree.options.follow_links else path
        if path in known or has_secret_name(entry.path):
            return True
        if entry.path.endswith(_BACKUP_SUFFIXES) and _is_backup_of_a_secret(path, known):
            return True
        if not is_searched(path, entry.size):
            return False
        text = read_if_possible(path)
        if holds_login(entry.path, text, index_logins):
            return True
        return _spells_out_a_secret(entry.path, text, variables, passwords)

    return [entry.path for entry in tree.entries if entry.kind == FILE and is_secret(entry)]


def _is_backup_of_a_secret(path: str, known: set[str]) -> bool:
    """Return whether it is an editor's copy, such as `all.yml~` or `.all.yml.swp`, of a secret."""
    folder, name = os.path.split(path)
    name = name.removesuffix("~") if name.endswith("~") else os.path.splitext(name)[0]
    return any(
        os.path.join(folder, each) in known or has_secret_name(each)
        for each in (name, name.removeprefix("."))
    )


def _spells_out_a_secret(path: str, text: str, variables: set[str], passwords: set[str]) -> bool:
    *folders, name = path.split("/")
    stem, suffix = os.path.splitext(name)
    # A file that is nothing but a secret, such as .vault_pass.
    line = text.strip() if suffix in ("", ".txt") else ""
    if line in passwords or (len(line.split()) == 1 and rule.is_secret(stem, line)):
        return True
    # A password such as `nvidia` or `12345678` also occurs in files by chance.
    if any(rule.is_secret("key", each) and each in text for each in passwords):
        return True
    # Variables that this run has not read, such as those of another inventory.
    holds_variables = not _VARIABLE_FOLDERS.isdisjoint(folders)
    is_settings = suffix in _SETTINGS_SUFFIXES or name.endswith(_BACKUP_SUFFIXES)
    return is_settings and any(
        variable in variables or holds_variables for variable in _assigned_secrets(text)
    )


def _playbook_files_with_secrets(tree: sync.Tree) -> Iterator[str]:
    """Yield the playbooks, roles' files and `vars_files` that spell out a secret.

    A push does not load them. Other YAML files may be settings that the job needs.
    """
    paths = (
        entry.path
        for entry in tree.entries
        if entry.kind == FILE and entry.path.endswith((".yaml", ".yml"))
        if entry.size <= _MAX_YAML_SIZE
    )
    texts = {path: read_if_possible(os.path.join(tree.base, path)) for path in paths}
    plays = {p for p, text in texts.items() if "roles" in p.split("/") or _PLAYBOOK.search(text)}
    mentions = " ".join(found for path in plays for found in _VARIABLE_FILES.findall(texts[path]))
    included = set(re.findall(r"[\w.-]+", mentions))
    for path, text in texts.items():
        is_for_a_play = path in plays or os.path.basename(path) in included
        if is_for_a_play and (any(_assigned_secrets(text)) or any(rule.secrets_inside(text))):
            yield os.path.join(tree.base, path)


def _assigned_secrets(text: str) -> Iterator[str]:
    """Yield the name of each variable that the text sets to a secret."""
    for variable, value in _ASSIGNMENT.findall(re.sub(r"(?m)^\s*[#;].*", "", text)):
        if not value.startswith(("{", "!", "#")) and rule.is_secret(variable, value):
            yield variable


def _login_passwords(run: Run) -> Iterator[str]:
    yield from filter(None, (run.options.password, run.options.become_password))
    for host in run.inventory.hosts:
        scope = run.variables.scope(host, None)
        for name in SECRET_VARIABLES:
            with contextlib.suppress(InputError):
                yield from filter(None, [read_variable(scope, (name,), text_of)])


def _password_files(run: Run | None, configs: Sequence[Path]) -> Iterator[str]:
    """Yield the password files that any ansible.cfg of the project or the user names."""
    usual = [
        *([Project.holding(run.inventory.path).root / "ansible.cfg"] if run else []),
        Path("ansible.cfg"),
        Path.home() / ".ansible.cfg",
        Path(os.environ.get("ANSIBLE_CONFIG", "")).expanduser(),
    ]
    for config in (*configs, *usual):
        for value in _PASSWORD_FILE.findall(read_if_possible(str(config))):
            for name in re.sub(r"\s[;#].*", "", value).split(","):
                path = os.path.expandvars(name.rpartition("@")[2].strip().strip("\"'"))
                yield str(config.parent / os.path.expanduser(path))

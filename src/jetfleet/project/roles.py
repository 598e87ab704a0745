"""Finds a role's folder and reads its variables."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from jetfleet.errors import Findings, InputError, Location, UnsupportedError, suggest
from jetfleet.project import keywords
from jetfleet.project.layout import find_yaml, variable_files
from jetfleet.project.model import Role
from jetfleet.project.textfile import shown
from jetfleet.project.yamlfile import load_mapping
from jetfleet.templating.source import SourceDict

# Where `ansible-galaxy` puts the roles that a project requires.
_GALAXY_ROLES = "~/.ansible/roles"


class RoleLibrary:
    def __init__(self, folders: Sequence[Path], playbook_dir: Path, findings: Findings) -> None:
        self.folders = folders
        self._fallbacks = [playbook_dir, Path(os.path.expanduser(_GALAXY_ROLES))]
        self._findings = findings
        self._roles: dict[tuple[Path, str, str], Role] = {}

    def find(
        self,
        name: str | None,
        location: Location,
        parent: Role | None,
        files: Mapping[str, str] | None = None,
    ) -> Role:
        """Return the role of that name. `files` may hold `defaults_from` and `vars_from`."""
        if not name:
            raise InputError(
                "this entry names no role", hint="Add `role: NAME`.", location=location
            )
        folders = [*self.folders, *self._fallbacks, *([parent.path.parent] if parent else [])]
        found = next((folder / name for folder in folders if os.path.isdir(folder / name)), None)
        if found is None:
            known = [role.name for folder in self.folders for role in folder.glob("*")]
            hint = suggest(name, known, f"Looked in {', '.join(map(shown, self.folders))}.")
            raise UnsupportedError(
                f"there is no role called '{name}'", hint=hint, location=location
            )
        path = Path(os.path.abspath(found))
        files = files or {}
        key = (path, files.get("defaults_from", ""), files.get("vars_from", ""))
        if key not in self._roles:
            defaults, variables = (
                self._variables(path, section, files, location) for section in ("defaults", "vars")
            )
            meta_file = find_yaml(path / "meta", "main")
            meta = load_mapping(meta_file, self._findings) if meta_file else SourceDict(location)
            repeats = "allow_duplicates" in meta and keywords.flag(meta, "allow_duplicates") is True
            self._roles[key] = Role(path.name, path, defaults, variables, meta, repeats)
        return self._roles[key]

    def _variables(
        self, path: Path, section: str, files: Mapping[str, str], location: Location
    ) -> tuple[SourceDict, ...]:
        found = variable_files(path / section, files.get(f"{section}_from", "main"))
        if not found:
            # Raises if a file was named.
            role_file(path, section, files, location)
        return tuple(load_mapping(file, self._findings) for file in found)


def role_file(
    role: Path, section: str, files: Mapping[str, str], location: Location
) -> Path | None:
    """Return `SECTION/main.yml`, or the file named by `SECTION_from`, which must exist."""
    chosen = files.get(f"{section}_from")
    path = find_yaml(role / section, chosen or "main")
    if chosen and not path:
        raise UnsupportedError(f"the role {role.name} has no {section}/{chosen}", location=location)
    return path

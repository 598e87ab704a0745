"""Expands a play's task lists, imports and roles into steps and blocks."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import threading
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from jetfleet.errors import Findings, InputError, InputErrors, Location, UnsupportedError
from jetfleet.node.lib.arguments import to_bool
from jetfleet.project import keywords
from jetfleet.project.argument_specs import validation_steps
from jetfleet.project.catalog import TaskCatalog, short_name
from jetfleet.project.expansion import Expansion
from jetfleet.project.keyvalue import split_pairs
from jetfleet.project.layout import find_yaml, is_bundled
from jetfleet.project.model import Block, Contents, Context, Item, RoleUse, Step
from jetfleet.project.roles import RoleLibrary, role_file
from jetfleet.project.step import read_step, warn_of_guarded
from jetfleet.project.textfile import shown
from jetfleet.project.yamlfile import as_list, as_mapping, load_yaml, mapping_at
from jetfleet.templating.source import SourceDict, Template, templates_in, text_or_template

_GROUPING_KEYWORDS = (*keywords.INHERITED, "name")
_BLOCK_KEYWORDS = (*_GROUPING_KEYWORDS, "notify")
_BLOCK_PARTS = ("block", "rescue", "always")
_INCLUDES = ("include_tasks", "include_role")
_INCLUDE_KEYWORDS = (
    *("collections", "ignore_errors", "no_log", "run_once", "tags", "timeout", "vars", "when"),
)
# Ansible refuses these on an include, because they would not reach the included tasks.
_ONLY_IN_APPLY = tuple(key for key in keywords.INHERITED if key not in _INCLUDE_KEYWORDS)
_ROLE_FILES = ("tasks_from", "vars_from", "defaults_from", "handlers_from")


class _ImportLoopError(InputError):
    pass


class TaskListReader:
    """Reads the tasks, roles and handlers of one play."""

    def __init__(
        self,
        folder: Path,
        library: RoleLibrary,
        catalog: TaskCatalog,
        findings: Findings,
        expansion: Expansion,
    ) -> None:
        self._folder = folder
        self._library = library
        self._catalog = catalog
        self._findings = findings
        self._expansion = expansion
        self._open_files: list[Path] = []
        self._late_reading = threading.Lock()

    def tasks(self, entries: Any, location: Location, context: Context) -> Contents:
        parts = []
        with self._findings.collecting():
            for entry in as_list(entries, "tasks", location):
                with self._findings.collecting():
                    parts.append(self._entry(as_mapping(entry, "a task", location), context))
        return Contents.joining(parts)

    def handlers(self, entries: Any, location: Location, context: Context) -> Contents:
        read = self.tasks(entries, location, context)
        return Contents((), read.roles, (tuple(_handlers_in(read.items)), *read.handlers))

    def role_list(
        self, entries: Any, location: Location, context: Context
    ) -> tuple[Contents, Contents]:
        """Read a play's `roles` or a role's dependencies. Returns the same pair as `_role`."""
        read = []
        with self._findings.collecting():
            for written in as_list(entries, "roles", location):
                with self._findings.collecting():
                    entry, parameters = _role_entry(written, location)
                    name = keywords.name(entry, "role") or keywords.name(entry, "name")
                    role = self._library.find(name, entry.location, context.role)
                    inner = replace(keywords.inherit(context, entry), variables=context.variables)
                    variables = mapping_at(entry, "vars")
                    distinct = [keywords.one_or_many(entry.get(key)) for key in ("when", "tags")]
                    identity = repr((role.path, parameters, dict(variables), distinct))
                    use = RoleUse(role, identity, role.allow_duplicates, variables, parameters)
                    read.append(self._role(use, {}, entry.location, inner))
        return Contents.joining([own for own, _ in read]), Contents.joining([i for _, i in read])

    def _entry(self, entry: SourceDict, context: Context) -> Contents:
        self._expansion.add_task(entry.location)
        keys = {short_name(str(key)): key for key in entry}
        if "block" in keys:
            keywords.refuse_unknown(entry, (*_BLOCK_KEYWORDS, *_BLOCK_PARTS), "a block")
            inner = keywords.inherit(context, entry)
            parts = [self.tasks(entry.get(key), entry.where(key), inner) for key in _BLOCK_PARTS]
            block = Block(parts[0].items, parts[1].items, parts[2].items)
            return replace(Contents.joining(parts), items=(block,))
        if kind := next((k for k in ("import_tasks", "import_role") if k in keys), None):
            keywords.refuse_unknown(entry, (*_BLOCK_KEYWORDS, keys[kind]), kind)
            options, location = _import_options(entry, keys[kind], kind), entry.where(keys[kind])
            inner = keywords.inherit(context, entry)
            if kind == "import_tasks":
                read = self._file(options["file"], location, self._task_folders(context), inner)
                return replace(read, items=(Block(read.items),))
            return self._named_role(options, entry, location, inner, is_included=False)
        if "include" in keys:
            return self._entry(_modernised(entry, keys["include"]), context)
        step = read_step(entry, context, self._catalog, self._findings)
        is_include = step.spec.name in _INCLUDES
        return Contents((self._include(step, entry, context) if is_include else step,))

    def _include(self, step: Step, entry: SourceDict, outer: Context) -> Step:
        """Make an include step loadable. Its `when` and `tags` apply only to the include itself."""
        if key := next((key for key in entry if key in _ONLY_IN_APPLY), None):
            raise InputError(
                f"'{key}' on {step.spec.name} would not reach the included tasks",
                hint="Put it under the argument `apply`, or on a block round the include.",
                location=entry.where(key),
            )
        arguments = step.arguments
        parameters = (*outer.include_parameters, mapping_at(entry, "vars"))
        guarded = outer.guarded or bool(step.context.when)
        applied = mapping_at(arguments, "apply")
        keywords.refuse_unknown(applied, _BLOCK_KEYWORDS, "apply")
        inner = keywords.inherit(replace(outer, include_parameters=parameters), applied)
        varies = any(templates_in(applied))
        folders = self._task_folders(outer)

        def read(options: Mapping[str, Any], context: Context) -> Contents:
            if "file" in options:
                return self._file(options["file"], step.location, folders, context)
            return self._named_role(options, entry, step.location, context, is_included=True)

        def expand(options: Mapping[str, Any]) -> Contents:
            if preview and not varies:
                return preview
            # The `vars` of `apply` have the values that they had when the include ran.
            rendered = SourceDict(applied.location)
            rendered.update((options.get("apply") or {}).get("vars") or {})
            context = replace(inner, guarded=False, variables=(*inner.variables, rendered))
            with self._late_reading, self._expansion.counting():
                contents = read(options, context)
                faults = list(self._findings.errors)
                self._findings.errors.clear()
            if faults:
                raise InputErrors(faults)
            return contents

        def candidates() -> Iterator[Contents]:
            for options in self._possible_options(arguments, folders):
                kept = list(self._findings.errors), list(self._findings.warnings)
                with contextlib.suppress(InputError):
                    with self._expansion.counting():
                        contents = read(options, inner)
                    yield contents
                # The faults of a file that is never chosen do not matter.
                self._findings.errors[:], self._findings.warnings[:] = kept

        names = [value for key, value in arguments.items() if key != "apply"]
        preview, is_fixed = None, not any(any(templates_in(value)) for value in names)
        try:
            preview = read(arguments, replace(inner, guarded=guarded)) if is_fixed else None
        except _ImportLoopError:
            # A file may include itself, until a condition stops it.
            pass
        except UnsupportedError as error:
            if not guarded:
                raise
            warn_of_guarded(error.problem, self._findings)
        return replace(
            step,
            context=replace(step.context, include_parameters=parameters),
            expand=expand,
            preview=preview,
            candidates=None if is_fixed else candidates,
        )

    def _possible_options(self, arguments: SourceDict, folders: list[Path]) -> list[dict[str, Any]]:
        """Return the arguments for each file or role that an include's templated name may match."""
        key = "file" if "file" in arguments else "name"
        pattern = re.sub(r"\{[{%].*[%}]\}", "*", str(arguments[key]), flags=re.DOTALL)
        searched = folders if key == "file" else self._library.folders
        found = [path for base in searched for path in glob.glob(os.path.join(base, pattern))]
        fixed = {name: v for name, v in arguments.items() if not isinstance(v, Template)}
        is_wanted = os.path.isdir if key == "name" else re.compile(r"\.ya?ml$").search
        return [{**fixed, key: path} for path in dict.fromkeys(found) if is_wanted(path)]

    def _file(
        self, name: Any, location: Location, folders: list[Path], context: Context
    ) -> Contents:
        candidates = [folder / str(name) for folder in folders]
        path = next(filter(os.path.isfile, candidates), None)
        if path is None:
            hint = f"Looked for {', '.join(dict.fromkeys(map(shown, candidates)))}."
            raise UnsupportedError(f"there is no file '{name}'", hint=hint, location=location)
        with self._reading(path, location) as entries:
            return self.tasks(entries, Location(shown(path), 1), context)

    def _task_folders(self, context: Context) -> list[Path]:
        folders = [path.parent for path in self._open_files[-1:]]
        folders += [context.role.path / "tasks", context.role.path] if context.role else []
        return [*folders, self._folder]

    def _named_role(
        self,
        options: Mapping[str, Any],
        entry: SourceDict,
        location: Location,
        context: Context,
        *,
        is_included: bool,
    ) -> Contents:
        """Read the role of an `import_role` or an `include_role`."""
        files = {key: str(options[key]) for key in _ROLE_FILES if options.get(key)}
        role = self._library.find(options.get("name"), location, context.role, files)
        # The bundled playbook may get a project's role in place of ours. That needs only `main`.
        is_optional = is_bundled(self._folder) and not context.role and "tasks_from" in files
        if is_optional and not find_yaml(role.path / "tasks", files["tasks_from"]):
            return Contents()
        variables = mapping_at(entry, "vars")
        identity = repr((role.path, files, dict(variables)))
        repeats = to_bool(options.get("allow_duplicates", True))
        use = RoleUse(role, identity, repeats, variables, SourceDict(location), is_included)
        # As in Ansible, the parameters of the including role rank above the include's `vars`.
        parent = [each.parameters for each in context.role_uses[-1:]]
        context = replace(context, include_parameters=(*context.include_parameters, *parent))
        own, imported = self._role(use, files, location, context)
        is_public = to_bool(options.get("public", not is_included))
        # A private role adds its name to the play, but none of its variables.
        names_only = tuple(replace(each, defaults=(), variables=()) for each in own.roles)
        return Contents.joining([imported, own if is_public else replace(own, roles=names_only)])

    def _role(
        self, use: RoleUse, files: Mapping[str, str], location: Location, context: Context
    ) -> tuple[Contents, Contents]:
        """Return the role with its dependencies, and the roles and handlers its tasks import."""
        role, context = use.role, replace(context, role_uses=(*context.role_uses, use))
        dependencies = imported = tasks = handlers = Contents()
        if meta_file := find_yaml(role.path / "meta", "main"):
            with self._reading(meta_file, location):
                entries, where = role.meta.get("dependencies"), role.meta.where("dependencies")
                dependencies, imported = self.role_list(entries, where, context)
        use.dependencies.extend(replace(each, is_dependency=True) for each in dependencies.roles)
        dependencies = replace(dependencies, roles=tuple(use.dependencies))
        if path := role_file(role.path, "tasks", files, location):
            tasks = self._file(path, location, [role.path], context)
        if path := role_file(role.path, "handlers", files, location):
            with self._reading(path, location) as entries:
                handlers = self.handlers(entries, Location(shown(path), 1), context)
        entry_point = files.get("tasks_from", "main")
        checks = validation_steps(role, entry_point, context, self._findings)
        own = Contents((Block(checks + tasks.items, role_use=use),), (role,), handlers.handlers)
        return (
            Contents.joining([dependencies, own]),
            Contents.joining([imported, replace(tasks, items=())]),
        )

    @contextlib.contextmanager
    def _reading(self, path: Path, location: Location) -> Iterator[Any]:
        if path.resolve() in self._open_files:
            raise _ImportLoopError(f"{shown(path)} ends up importing itself", location=location)
        self._expansion.add_file(location, len(self._open_files))
        self._open_files.append(path.resolve())
        try:
            yield load_yaml(path, self._findings)
        finally:
            self._open_files.pop()


def _import_options(entry: SourceDict, key: str, kind: str) -> dict[str, Any]:
    value, location = entry[key], entry.where(key)
    if kind == "import_tasks" and not isinstance(value, dict):
        return {"file": keywords.name(entry, key)}
    options = split_pairs(value, location)[0] if isinstance(value, str) else value
    options = as_mapping(options, kind, location)
    names = ("file",) if kind == "import_tasks" else ("name", *_ROLE_FILES)
    flags = () if kind == "import_tasks" else ("allow_duplicates", "public")
    keywords.refuse_unknown(options, (*names, *flags), kind)
    read: dict[str, Any] = {name: keywords.name(options, name) for name in names}
    for flag in (flag for flag in flags if flag in options):
        read[flag] = keywords.flag(options, flag)
        if isinstance(read[flag], Template):
            raise InputError(f"{flag} takes true or false", location=options.where(flag))
    return read


def _modernised(entry: SourceDict, key: str) -> SourceDict:
    """Rewrite the removed `include: file a=1` as `import_tasks`, or else as `include_tasks`."""
    location = entry.where(key)
    variables, file = split_pairs(str(entry[key]), location)
    given = as_mapping(entry.get("vars"), "`vars`", location)
    for name in given:
        variables.copy_from(given, name)
    is_static = "{{" not in file and set(entry) <= {*_GROUPING_KEYWORDS, key}
    applied = SourceDict(location) if is_static else entry.only(*_ONLY_IN_APPLY)
    modern = entry.without(key, *applied)
    options = SourceDict(location, {"file": text_or_template(file, location)})
    if applied:
        options.put("apply", applied)
    modern.put("import_tasks" if is_static else "include_tasks", options, location.line)
    modern.put("vars", variables)
    return modern


def _role_entry(written: Any, location: Location) -> tuple[SourceDict, SourceDict]:
    """Return a `roles` entry as a mapping, and its parameters: all keys that are not keywords."""
    entry = written if isinstance(written, SourceDict) else SourceDict(location, {"role": written})
    parameters = entry.without(*_GROUPING_KEYWORDS, "role")
    if key := next(filter(keywords.is_unsupported, parameters), None):
        raise keywords.unknown_keyword(entry, key, (), "a role")
    return entry, parameters


def _handlers_in(items: Iterable[Item]) -> Iterator[Step]:
    """Yield the steps of a handler list. As in Ansible, `rescue` and `always` are ignored."""
    for item in items:
        yield from _handlers_in(item.body) if isinstance(item, Block) else [item]

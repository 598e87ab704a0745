"""Compiles and renders templates, and turns Jinja's errors into ours."""

from __future__ import annotations

import functools
import re
import threading
from collections.abc import Callable
from pathlib import Path
from types import TracebackType
from typing import Any, NamedTuple

import jinja2
from jinja2 import nodes

from jetfleet.errors import InputError, Location, UnsupportedError, suggest
from jetfleet.templating import lookups, sandbox
from jetfleet.templating.absent_facts import absent_fact
from jetfleet.templating.files import shown
from jetfleet.templating.limits import LimitError
from jetfleet.templating.source import NO_ATTRIBUTE, SourceInt, Syntax, Template, UndefinedError
from jetfleet.templating.values import Missing, Variables, plain_copy, with_location

_LITERAL_HINT = "If the braces are not meant as Jinja, put `!unsafe` before the value."
_FILE_HINT = "If the braces are not meant as Jinja, put them between {% raw %} and {% endraw %}."

# YAML has already handled backslashes in a playbook's `{{ }}`. As in Ansible, Jinja must not.
_EXPRESSION = re.compile(r"""\{\{(?:'[^']*'|"[^"]*"|[^'"])*?\}\}""")
_LOOKUP_FUNCTIONS = {"lookup": lookups.lookup, "query": lookups.query, "q": lookups.query}
_LINKS = (nodes.Include, nodes.Extends, nodes.Import, nodes.FromImport)
_CHANGING_METHODS = frozenset(
    (
        *("add", "append", "clear", "discard", "extend", "insert", "pop", "popitem", "remove"),
        *("reverse", "setdefault", "sort", "update"),
    )
)

_compiling = threading.Lock()


class Compiled(NamedTuple):
    environment: sandbox.Environment
    run: Callable[[dict[str, Any]], Any]
    is_random: bool


class _FloatLine(float):
    """The value of `"{{ number }}\\n"`: a number that keeps its newline when used as text."""

    source_text: str


def compiled(template: Template) -> Compiled:
    try:
        with _compiling:
            return _compile(
                template.source, template.folders, template.syntax, template.is_condition
            )
    except (jinja2.TemplateError, RecursionError) as error:
        raise _explained(error, template) from None


def render(template: Template, variables: Variables) -> Any:
    """Return the template's value, whose entries may be `Missing`. Raises InputError."""
    program = compiled(template)
    if program.is_random:
        variables.may_change()
    known: dict[str, Any] = {}

    def read(name: str, otherwise: Any) -> Any:
        if name not in known:
            if name in variables:
                known[name] = program.environment.value_of(variables, name)
            elif name in _LOOKUP_FUNCTIONS:
                return functools.partial(_look_up, _LOOKUP_FUNCTIONS[name], variables)
            elif name.startswith("ansible_") and (error := absent_fact(variables, name)):
                return sandbox.missing(error)
            elif name == "vars":
                variables.may_change()
                return variables
        return known.get(name, otherwise)

    def located(entry: Missing) -> Any:
        try:
            return str(entry)
        except (InputError, jinja2.UndefinedError) as error:
            return sandbox.missing(_explained(error, template, variables))

    try:
        value = program.run({sandbox.READER: read})
        if isinstance(value, jinja2.Undefined):
            value = str(value)
        elif isinstance(value, sandbox.Written):
            # A value keeps its type if it is all that was written: `{% set x = [] %}{{ x }}`.
            value = value.value if template.keeps_type else value[:]
        return _with_line_ends(plain_copy(value, located), template)
    except Exception as error:
        # An expression is the user's program, and may raise anything.
        raise _explained(error, template, variables) from None


def _look_up(
    function: Callable[..., Any], variables: Variables, /, *terms: Any, **options: Any
) -> Any:
    try:
        # A default may be undefined itself, and then the result is.
        kept = {
            key: value if key == "default" else plain_copy(value) for key, value in options.items()
        }
        return function(variables, *plain_copy(terms), **kept)
    except jinja2.UndefinedError as error:
        return sandbox.Undefined(hint=error.message)
    except UndefinedError as error:
        return sandbox.missing(error)


@functools.cache
def _compile(
    source: str, folders: tuple[Path, ...], syntax: Syntax, is_condition: bool
) -> Compiled:
    environment = sandbox.environment(folders, syntax)
    if not folders and not is_condition and "\\" in source:
        source = _EXPRESSION.sub(lambda found: found[0].replace("\\", "\\\\"), source)
    tree = environment.parse(source)
    _check_names(tree, None, environment)
    _check_included(tree, environment, set())
    methods = {node.attr for node in tree.find_all(nodes.Getattr)}
    if methods & _CHANGING_METHODS or any(tree.find_all(_LINKS)):
        environment = sandbox.environment(folders, syntax, copies=True)
    is_random = "random" in source
    if not folders and _is_one_expression(tree, line := source.removesuffix("\n")):
        return Compiled(environment, environment.compile_expression(line[2:-2], False), is_random)
    return Compiled(environment, environment.from_string(tree).render, is_random)


def _check_names(tree: nodes.Template, file: str | None, environment: jinja2.Environment) -> None:
    """Raise for an unknown filter, test or lookup. Jinja would wait until its branch is taken."""
    for use in tree.find_all((nodes.Filter, nodes.Test)):
        assert isinstance(use, nodes.Filter | nodes.Test)
        is_filter = isinstance(use, nodes.Filter)
        if use.name not in (environment.filters if is_filter else environment.tests):
            message = f"No {'filter' if is_filter else 'test'} named '{use.name}'"
            raise jinja2.TemplateSyntaxError(message, use.lineno, filename=file)
    for call in tree.find_all(nodes.Call):
        if getattr(call.node, "name", None) in _LOOKUP_FUNCTIONS and call.args:
            name = str(getattr(call.args[0], "value", "list")).removeprefix("ansible.builtin.")
            if name not in lookups.LOOKUPS:
                message = f"No lookup named '{name}'"
                raise jinja2.TemplateSyntaxError(message, call.lineno, filename=file)


def _check_included(tree: nodes.Template, environment: jinja2.Environment, seen: set[str]) -> None:
    """Check the files that the template includes by a literal name."""
    for link in tree.find_all(_LINKS):
        name = getattr(getattr(link, "template", None), "value", None)
        if not isinstance(name, str) or name in seen or not environment.loader:
            continue
        try:
            source, path, _ = environment.loader.get_source(environment, name)
        except jinja2.TemplateNotFound:
            # Under an `if` it may never be reached.
            if link in tree.body and not getattr(link, "ignore_missing", False):
                raise
            continue
        seen.add(name)
        included = environment.parse(source, name, path)
        _check_names(included, path, environment)
        _check_included(included, environment, seen)


def _is_one_expression(tree: nodes.Template, source: str) -> bool:
    if not re.fullmatch(r"\{\{(?![-+]).*(?<!-)\}\}", source, re.DOTALL) or len(tree.body) != 1:
        return False
    return isinstance(tree.body[0], nodes.Output) and len(tree.body[0].nodes) == 1


def _with_line_ends(value: Any, template: Template) -> Any:
    """Restore the template's trailing newlines, as Ansible does. Jinja drops the last one."""
    if not template.source.endswith("\n"):
        return value
    wanted = len(template.source) - len(template.source.rstrip("\n"))
    end = template.syntax.newline_sequence
    if isinstance(value, str):
        present = value[len(value.rstrip(end)) :].count(end)
        return value + end * (wanted - present)
    if isinstance(value, int | float) and not isinstance(value, bool):
        number = SourceInt(value) if isinstance(value, int) else _FloatLine(value)
        number.source_text = f"{value}{end * wanted}"
        return number
    return value


def _explained(
    error: Exception, template: Template, variables: Variables | None = None
) -> InputError:
    location = _line_of(error.__traceback__, template)
    if isinstance(error, InputError):
        return with_location(error, location)
    if template.is_secret:
        if isinstance(error, jinja2.UndefinedError):
            message = "this secret value uses a variable that is undefined"
            return UndefinedError(message, hint=_LITERAL_HINT, location=location)
        return InputError("template error in a secret value", hint=_LITERAL_HINT, location=location)
    if isinstance(error, jinja2.TemplateSyntaxError):
        return _syntax_error(error, template)
    if isinstance(error, jinja2.TemplateNotFound):
        hint = f"Looked in {', '.join(map(shown, template.folders))}." if template.folders else ""
        return InputError(f"there is no template '{error.name}'", hint=hint, location=location)
    if isinstance(error, RecursionError):
        hint = "Look for a macro that calls itself, or a file that includes itself."
        return LimitError("template error: it is nested too deeply", location, hint)
    if not isinstance(error, jinja2.UndefinedError):
        return InputError(f"template error: {error}", location=location)
    if variables is not None and (name := re.fullmatch(r"'(\w+)' is undefined", str(error))):
        return variables.undefined(name[1], location)
    # Jinja's exception tells the two cases apart only by its text.
    code = NO_ATTRIBUTE if "has no attribute" in str(error) else ""
    return UndefinedError(str(error), location=location, code=code)


def _syntax_error(error: jinja2.TemplateSyntaxError, template: Template) -> InputError:
    location, message = template.location, f"template error: {error.message}"
    if template.folders:
        location = Location(error.filename or location.path, error.lineno)
    if unknown := re.match(r"No (filter|test|lookup) named '(.*)'", str(error.message)):
        environment = sandbox.environment((), Syntax())
        known = {"filter": environment.filters, "test": environment.tests}
        names = known.get(unknown[1], lookups.LOOKUPS)
        hint = suggest(unknown[2], names, "docs/playbooks.md lists those that jetfleet has.")
        return UnsupportedError(message, hint=hint, location=location)
    return InputError(
        message, hint=_FILE_HINT if template.folders else _LITERAL_HINT, location=location
    )


def _line_of(traceback: TracebackType | None, template: Template) -> Location:
    """Return the innermost line of a template file that the error passed through."""
    location = template.location
    while template.folders and traceback:
        frame = traceback.tb_frame
        # Jinja rewrites the frames of its compiled code to show the template's line.
        if "__jinja_exception__" in frame.f_globals:
            name = frame.f_code.co_filename
            path = template.location.path if name == "<template>" else name
            location = Location(path, traceback.tb_lineno)
        traceback = traceback.tb_next
    return location

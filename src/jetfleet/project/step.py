"""Reads one task entry into a Step."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any

from jetfleet.errors import Findings, InputError, InputErrors, Problem, UnsupportedError, suggest
from jetfleet.project import keywords, task_limits
from jetfleet.project.arguments import read_arguments
from jetfleet.project.catalog import TaskCatalog, TaskSpec, short_name
from jetfleet.project.model import Context, Loop, Retry, Step
from jetfleet.project.yamlfile import as_mapping, mapping_at
from jetfleet.templating.lookups import LOOKUPS
from jetfleet.templating.scope import check_syntax
from jetfleet.templating.source import SourceDict, Template, templates_in, text_or_template

_LOOPS = ("loop", *(f"with_{name}" for name in LOOKUPS))
TASK_KEYWORDS = (
    *keywords.INHERITED,
    *_LOOPS,
    *("action", "args", "async", "changed_when", "delay", "failed_when", "listen", "local_action"),
    *("loop_control", "name", "notify", "poll", "register", "retries", "until"),
)
_BACKGROUND_TASKS = ("command", "shell")


def read_step(
    entry: SourceDict, context: Context, catalog: TaskCatalog, findings: Findings
) -> Step:
    """Read one task entry.

    An unsupported feature is an error, or a warning if a `when` may skip the task on all hosts.
    """
    errors: list[InputError] = []
    try:
        step = _read(_without_action(entry), context, catalog, errors)
        if not errors:
            return step
    except InputError as error:
        errors.append(error)
    is_guarded = context.guarded or context.when or "when" in entry
    if not is_guarded or not all(isinstance(error, UnsupportedError) for error in errors):
        raise InputErrors(problem for error in errors for problem in error.problems)
    for fault in errors:
        warn_of_guarded(fault.problem, findings)
    return _failing_step(entry, context, errors[0].problem)


def warn_of_guarded(problem: Problem, findings: Findings) -> None:
    """Warn about a problem in a task that a `when` may skip on all hosts."""
    hint = f"A host that reaches this task will fail. {problem.hint}"
    findings.warn(replace(problem, hint=hint))


def _read(
    entry: SourceDict, context: Context, catalog: TaskCatalog, errors: list[InputError]
) -> Step:
    key, spec = _find_task(entry, context, catalog, errors)
    context = keywords.inherit(context, entry)
    layers = [
        as_mapping(defaults[name], f"the defaults of {name}", defaults.where(name))
        for defaults in context.task_defaults
        for name in defaults
        if short_name(str(name)) == spec.name
    ]
    layers.append(mapping_at(entry, "args"))
    arguments, faults = read_arguments(spec, entry[key], layers, entry.where(key))
    errors += faults
    step = Step(
        name=_name_of(entry, spec.name),
        spec=spec,
        arguments=arguments,
        location=entry.location,
        context=context,
        loop=_read_loop(entry),
        register=keywords.variable_name(entry, "register"),
        is_named=bool(entry.get("name")),
        listen=keywords.names(entry, "listen"),
        changed_when=keywords.conditions(entry, "changed_when"),
        failed_when=keywords.conditions(entry, "failed_when"),
        retry=_read_retry(entry),
        time_limit=entry.get("async"),
        poll=entry.get("poll"),
    )
    _check_combination(step)
    parts = (
        *(step.name, step.arguments, step.loop and step.loop.items, *step.notify),
        *(*step.changed_when, *step.failed_when, *(step.retry.until if step.retry else ())),
        *(*context.when, *context.variables, *context.environment, *context.settings.values()),
    )
    for template in (template for part in parts for template in templates_in(part)):
        try:
            check_syntax(template)
        except InputError as error:
            errors.append(error)
    return step


def _failing_step(entry: SourceDict, context: Context, problem: Problem) -> Step:
    """Return a step that fails if reached, with the conditions and loop of the unsupported one."""
    step = Step(
        name=_name_of(entry, "unsupported task"),
        spec=TaskCatalog().require("fail", entry.location),
        arguments=SourceDict(entry.location),
        location=problem.location or entry.location,
        is_named=bool(entry.get("name")),
        refusal=problem,
        context=keywords.inherit(context, entry.only("when", "tags", "vars", "run_once")),
        register=keywords.variable_name(entry, "register"),
        listen=keywords.names(entry, "listen"),
    )
    with contextlib.suppress(UnsupportedError):
        step = replace(step, loop=_read_loop(entry))
    return step


def _name_of(entry: SourceDict, otherwise: str) -> str | Template:
    name = entry.as_written("name") or otherwise
    return name if isinstance(name, Template) else str(name)


def _without_action(entry: SourceDict) -> SourceDict:
    """Rewrite `action: copy src=a` as `copy: src=a`. `local_action` also adds `delegate_to`."""
    key = next((key for key in ("action", "local_action") if key in entry), None)
    if key is None:
        return entry
    value, location = entry[key], entry.where(key)
    arguments: Any
    if isinstance(value, SourceDict):
        name, arguments = str(value.get("module", "")), value.without("module")
    else:
        name, text = [*str(value or "").split(None, 1), "", ""][:2]
        arguments = text_or_template(text, location) if isinstance(value, Template) else text
    plain = entry.without(key)
    plain.put(name, arguments, location.line)
    if key == "local_action":
        plain.put("delegate_to", "localhost", location.line)
    return plain


def _find_task(
    entry: SourceDict, context: Context, catalog: TaskCatalog, errors: list[InputError]
) -> tuple[str, TaskSpec]:
    role = context.role.path if context.role else None
    others = [key for key in entry if key not in TASK_KEYWORDS]
    for key in filter(keywords.is_unsupported, others):
        errors.append(keywords.unknown_keyword(entry, key, TASK_KEYWORDS, "a task"))
    others = [key for key in others if not keywords.is_unsupported(key)]
    tasks = {key: spec for key in others if (spec := catalog.find(str(key), role))}
    if not others:
        hint = "Add what it should do, such as `command: uptime`."
        raise InputError("this entry names no task", hint=hint, location=entry.location)
    if not tasks:
        key = next((key for key in others if not suggest(str(key), TASK_KEYWORDS)), others[0])
        raise catalog.unknown(str(key), entry.where(key), ("block", "import_role", "import_tasks"))
    key, spec = next(iter(tasks.items()))
    for other in (other for other in others if other != key):
        location = entry.where(other)
        if other in spec.parameters:
            message, hint = f"'{other}' is an argument of {spec.name}", f"Indent it under `{key}:`."
            raise InputError(message, hint=hint, location=location)
        if other in tasks:
            message = f"this entry has two tasks, {key} and {other}"
            raise InputError(message, hint="Start the second with its own `- `.", location=location)
        errors.append(keywords.unknown_keyword(entry, other, TASK_KEYWORDS, "a task"))
    return key, spec


def _read_loop(entry: SourceDict) -> Loop | None:
    given = [key for key in _LOOPS if key in entry]
    if not given:
        return None
    key, location = given[-1], entry.where(given[-1])
    if len(given) > 1:
        raise InputError("a task can have only one loop", location=location)
    if key == "loop" and not isinstance(entry[key], list | Template):
        hint = 'For a variable, write loop: "{{ name }}".'
        raise InputError("loop takes a list", hint=hint, location=location)
    control = mapping_at(entry, "loop_control")
    keywords.refuse_unknown(control, ("loop_var", "index_var", "label", "pause"), "loop_control")
    return Loop(
        items=entry[key],
        lookup=None if key == "loop" else key.removeprefix("with_"),
        variable=keywords.variable_name(control, "loop_var") or "item",
        index_variable=keywords.variable_name(control, "index_var"),
        label=control.get("label"),
        pause=control.get("pause", 0),
    )


def _read_retry(entry: SourceDict) -> Retry | None:
    until = keywords.conditions(entry, "until")
    if not until and entry.get("retries") is None:
        return None
    return Retry(until, entry.get("retries", 3), entry.get("delay", 5))


def _check_combination(step: Step) -> None:
    settings, name = step.context.settings, step.spec.name
    alone = step.loop or step.retry or settings.get("run_once") or settings.get("delegate_to")
    if step.spec.together and alone:
        message = f"{name} works across hosts, so it cannot loop, retry, run once or be delegated"
        raise InputError(message, location=step.location)
    if step.time_limit and step.poll == 0 and name not in _BACKGROUND_TASKS:
        message = f"only command and shell can be left running with `poll: 0`, not {name}"
        raise UnsupportedError(message, hint="Remove `poll`.", location=step.location)
    task_limits.check_step(step)

"""Turns a role's `meta/argument_specs.yml` into the task that checks its variables."""

from __future__ import annotations

from dataclasses import replace

from jetfleet.errors import Findings
from jetfleet.project.catalog import TaskCatalog
from jetfleet.project.layout import find_yaml
from jetfleet.project.model import Context, Role, Step
from jetfleet.project.yamlfile import load_mapping, mapping_at
from jetfleet.templating.source import SourceDict


def validation_steps(
    role: Role, entry_point: str, context: Context, findings: Findings
) -> tuple[Step, ...]:
    """Return the step that comes first in the role, if its `entry_point` has a specification."""
    file = find_yaml(role.path / "meta", "argument_specs")
    found = load_mapping(file, findings) if file else role.meta
    for key in ("argument_specs", entry_point):
        location = found.where(key)
        if not (found := mapping_at(found, key)):
            return ()
    arguments = SourceDict(location, {"argument_spec": _without_prose(found)})
    name = f"Validating arguments against arg spec '{entry_point}'"
    spec = TaskCatalog().require("validate_argument_spec", location)
    context = replace(context, tags=context.tags | {"always"})
    return (Step(name, spec, arguments, location, context),)


def _without_prose(parent: SourceDict) -> SourceDict:
    """Return the `options` of `parent` without descriptions, whose Jinja must not be rendered."""
    options = mapping_at(parent, "options")
    kept = SourceDict(options.location)
    for name in options:
        option = mapping_at(options, name)
        rules = option.only("type", "required", "choices", "elements", "aliases")
        # Only whether there is a default matters, and its Jinja may not be ready to render.
        rules["default"] = None if option.get("default") is None else ""
        rules["options"] = _without_prose(option)
        kept.put(name, rules)
    return kept

"""The variables that one task sees on one host, each rendered when it is first read."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from jetfleet.errors import InputError, Location
from jetfleet.masking import SECRETS, says_secret
from jetfleet.templating.limits import BUDGET, MAX_NESTING, LimitError
from jetfleet.templating.source import OMIT, SourceDict, SourceList, Template, VaultValue
from jetfleet.templating.values import Variables, plain_copy, with_location

_UNSET = object()
_RENDERED_TYPES = (Template, SourceDict, SourceList)


@dataclass
class _CacheEntry:
    """A variable's cached rendered value, and the variables that it depends on."""

    scope: Scope
    # The unrendered variables that were read. `value` is valid while these stay the same.
    sources: dict[str, Any] = field(default_factory=dict)
    may_change: bool = False
    value: Any = None


class _InProgress(threading.local):
    """What this thread is rendering, outermost first. It may span the scopes of several hosts."""

    def __init__(self) -> None:
        self.templates: list[Template] = []
        self.readings: list[_CacheEntry] = []


_in_progress = _InProgress()


class Scope(Variables):
    """Layers of variables, the last of which wins. Not to be shared between threads."""

    def __init__(self, layers: Sequence[Mapping[str, Any]]) -> None:
        self._layers = layers
        self._readings: dict[str, _CacheEntry] = {}

    def extended(self, *layers: Mapping[str, Any]) -> Scope:
        scope = Scope([*self._layers, *layers])
        # Share the cache, so that the items of a loop do not each render the same list again.
        scope._readings = self._readings
        return scope

    def __getitem__(self, name: str) -> Any:
        written = self._written(name)
        if written is _UNSET:
            raise KeyError(name)
        if not isinstance(written, _RENDERED_TYPES):
            return self._named(name, written)
        return plain_copy(self.partial(name))

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self._written(name) is not _UNSET

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys(name for layer in self._layers for name in layer))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def as_written(self, name: str) -> Any:
        """Return `self[name]`, except that a word such as `yes` stays text."""
        layer = self._layer_of(name)
        return self.render(layer.as_written(name) if isinstance(layer, SourceDict) else layer[name])

    def origin(self, name: str) -> Location | None:
        layer = self._layer_of(name)
        return layer.where(name) if isinstance(layer, SourceDict) else None

    def render(self, value: Any) -> Any:
        if isinstance(value, Template):
            return self._render_template(value, final=True)
        rendered = self._render_entries(value, self.render)
        if isinstance(value, SourceDict):
            return {key: item for key, item in rendered.items() if item is not OMIT}
        return rendered

    def partial(self, name: str) -> Any:
        reading = self._readings.get(name)
        if not reading or any(self._written(n) is not old for n, old in reading.sources.items()):
            reading = self._read(name)
        return reading.value

    def may_change(self) -> None:
        for reading in _in_progress.readings:
            reading.may_change = True

    def holds(self, condition: Template | bool) -> bool:
        if isinstance(condition, bool):
            return condition
        value = self.render(condition)
        if isinstance(value, str):
            # The text "false" would count as true.
            raise InputError(
                f"the condition `{condition.source[2:-2].strip()}` is text, not true or false",
                hint="Add `| bool` for words such as yes and no, or `| length > 0` for any text.",
                location=condition.location,
            )
        return bool(value)

    def _layer_of(self, name: str) -> Mapping[str, Any]:
        for layer in self._layers[::-1]:
            if name in layer:
                return layer
        raise KeyError(name)

    def _written(self, name: str) -> Any:
        """Return a variable unrendered, and record it as a dependency of those being rendered."""
        written = _UNSET
        for layer in self._layers[::-1]:
            if name in layer:
                written = layer[name]
                break
        for reading in _in_progress.readings:
            if reading.scope is self:
                reading.sources[name] = written
        return written

    def _read(self, name: str) -> _CacheEntry:
        reading = _CacheEntry(self)
        _in_progress.readings.append(reading)
        try:
            if (written := self._written(name)) is _UNSET:
                raise KeyError(name)
            reading.value = self._named(name, self._render_partly(written))
            if isinstance(written, SourceDict | SourceList):
                # Check the size: entries that share one value could expand beyond memory.
                plain_copy(reading.value, lambda _: None)
        except LimitError as error:
            raise with_location(error, self.origin(name)) from None
        finally:
            _in_progress.readings.pop()
        if not reading.may_change:
            self._readings[name] = reading
        return reading

    def _render_partly(self, value: Any) -> Any:
        if not isinstance(value, Template):
            return self._render_entries(value, self._render_partly)
        try:
            return self._render_template(value, final=False)
        except LimitError:
            raise
        except InputError as error:
            from jetfleet.templating.sandbox import missing

            return missing(error)

    def _render_entries(self, value: Any, render: Callable[[Any], Any]) -> Any:
        if isinstance(value, SourceDict):
            return {self.render(key): self._named(key, render(item)) for key, item in value.items()}
        if isinstance(value, SourceList):
            return [item for item in map(render, value) if item is not OMIT]
        return value

    def _named(self, name: Any, value: Any) -> Any:
        if says_secret(name):
            SECRETS.learn(plain_copy(value, lambda _: None), name)
        return value

    def _render_template(self, template: Template, *, final: bool) -> Any:
        if isinstance(template, VaultValue):
            return template.reveal()
        outer = _in_progress.templates
        if len(outer) >= MAX_NESTING:
            raise _too_deep(template, outer)
        if not outer:
            BUDGET.steps = 0
        outer.append(template)
        try:
            BUDGET.spend(1)
            if name := template.lone_variable:
                if name not in self:
                    raise self.undefined(name, template.location)
                return self[name] if final else self.partial(name)
            from jetfleet.templating import jinja

            value = jinja.render(template, self)
            return plain_copy(value) if final else value
        except LimitError as error:
            raise with_location(error, template.location) from None
        finally:
            outer.pop()


def check_syntax(template: Template) -> None:
    """Raise InputError if the template would fail whatever the variables are."""
    if not template.lone_variable:
        from jetfleet.templating import jinja

        jinja.compiled(template)


def _too_deep(template: Template, outer: Sequence[Template]) -> LimitError:
    if template in outer:
        message = "this variable is defined in terms of itself"
        return LimitError(message, template.location, "Give the new value another name.")
    message = f"variables are defined in terms of others more than {MAX_NESTING} deep"
    return LimitError(message, template.location)

"""A loaded playbook, with its roles and imports expanded into steps and blocks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jetfleet.errors import Location, Problem
from jetfleet.project.catalog import TaskSpec
from jetfleet.templating.source import SourceDict, Template

Condition = Template | bool


@dataclass(frozen=True)
class Role:
    name: str
    path: Path
    defaults: tuple[SourceDict, ...]
    variables: tuple[SourceDict, ...]
    # The content of meta/main.yml.
    meta: SourceDict
    allow_duplicates: bool
    # In a play's `roles`: it is there only because another role depends on it.
    is_dependency: bool = False


@dataclass(frozen=True, eq=False)
class RoleUse:
    """One use of a role, with the `vars` and parameters given there."""

    role: Role
    # Once a host has completed a use, it skips those with the same identity.
    identity: str
    allow_duplicates: bool
    variables: SourceDict
    parameters: SourceDict
    # Set for `include_role`, where the include's loop variables are part of its identity.
    is_included: bool = False
    # Direct and indirect dependencies, in running order. Filled in as they are read.
    dependencies: list[Role] = field(default_factory=list)


@dataclass(frozen=True)
class Context:
    """What a step inherits from its play, roles and blocks, with its own keywords on top."""

    # The step's role comes last, after those that depend on it or include it.
    role_uses: tuple[RoleUse, ...] = ()
    # The `vars` of the includes that led here, which rank above facts.
    include_parameters: tuple[SourceDict, ...] = ()
    variables: tuple[SourceDict, ...] = ()
    environment: tuple[Any, ...] = ()
    when: tuple[Condition, ...] = ()
    tags: frozenset[str] = frozenset()
    notify: tuple[str | Template, ...] = ()
    task_defaults: tuple[SourceDict, ...] = ()
    # Whether the step may never be reached, as inside an include with a `when`.
    guarded: bool = False
    # Keywords of which the innermost wins, such as `become`.
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def role(self) -> Role | None:
        return self.role_uses[-1].role if self.role_uses else None


@dataclass(frozen=True)
class Loop:
    items: Any
    # What follows `with_`; None for `loop`.
    lookup: str | None = None
    variable: str = "item"
    index_variable: str | None = None
    label: Any = None
    pause: Any = 0


@dataclass(frozen=True)
class Retry:
    """A task's `until`, `retries` and `delay`. Without `until`, it is retried until it succeeds."""

    until: tuple[Condition, ...]
    retries: Any
    delay: Any


@dataclass(frozen=True)
class Step:
    """One entry of a task list."""

    name: str | Template
    spec: TaskSpec
    arguments: SourceDict
    location: Location
    context: Context = field(default_factory=Context)
    loop: Loop | None = None
    register: str | None = None
    listen: tuple[str, ...] = ()
    changed_when: tuple[Condition, ...] = ()
    failed_when: tuple[Condition, ...] = ()
    retry: Retry | None = None
    # `async` and `poll`.
    time_limit: Any = None
    poll: Any = None
    # False if the entry has no `name`, and the task's, such as `debug`, is used instead.
    is_named: bool = True
    # Why jetfleet cannot run it. A host that reaches it fails.
    refusal: Problem | None = None
    # For an include: loads the file or role. `preview` holds the result if the name is fixed.
    expand: Callable[[Mapping[str, Any]], Contents] | None = None
    preview: Contents | None = None
    # For an include whose name holds a variable: loads every file or role it could match.
    candidates: Callable[[], Iterable[Contents]] | None = None

    @property
    def notify(self) -> tuple[str | Template, ...]:
        return self.context.notify

    @property
    def prefix(self) -> str:
        return f"{self.context.role.name}: " if self.context.role else ""

    def names(self, rendered_name: str) -> tuple[str, ...]:
        """Return the names by which `notify` can refer to this handler."""
        role = self.context.role
        return (rendered_name, *([f"{role.name} : {rendered_name}"] if role else ()))


@dataclass(frozen=True)
class Block:
    body: tuple[Item, ...]
    rescue: tuple[Item, ...] = ()
    always: tuple[Item, ...] = ()
    # Set where the body is a role's own tasks.
    role_use: RoleUse | None = None


Item = Step | Block
HandlerList = tuple[Step, ...]


@dataclass(frozen=True)
class Contents:
    """Tasks, with what the roles among them add to the play: their variables and handlers."""

    items: tuple[Item, ...] = ()
    roles: tuple[Role, ...] = ()
    handlers: tuple[HandlerList, ...] = ()

    @classmethod
    def joining(cls, parts: Sequence[Contents]) -> Contents:
        return cls(
            tuple(item for part in parts for item in part.items),
            tuple(role for part in parts for role in part.roles),
            tuple(steps for part in parts for steps in part.handlers),
        )


def steps_in(items: Iterable[Item], *, with_previews: bool = True) -> Iterator[Step]:
    """Yield every step that is known before the run, whether or not it will be reached."""
    for item in items:
        if isinstance(item, Block):
            yield from steps_in(
                (*item.body, *item.rescue, *item.always), with_previews=with_previews
            )
        else:
            yield item
            yield from steps_in(item.preview.items if item.preview and with_previews else ())


def possible_steps(play: Play) -> Iterator[Step]:
    """Yield a play's steps and handlers, including those of every file an include may choose."""
    pending, searched = [*play.steps, *steps_in(play.handlers)], set()
    for step in pending:
        yield step
        if step.candidates and step.location not in searched:
            searched.add(step.location)
            read = Contents.joining(list(step.candidates()))
            pending += steps_in((*read.items, *(h for steps in read.handlers for h in steps)))


@dataclass(frozen=True)
class VariablesFile:
    """An entry of `vars_files` whose name depends on the host."""

    names: tuple[str | Template, ...]
    load: Callable[[tuple[str, ...]], SourceDict]


@dataclass(frozen=True)
class Play:
    name: str
    hosts: Any
    location: Location
    folder: Path
    # Handlers that are due run after each section.
    sections: tuple[tuple[Item, ...], ...]
    handler_lists: tuple[HandlerList, ...] = ()
    # The roles whose variables every task of the play sees.
    roles: tuple[Role, ...] = ()
    variables: tuple[SourceDict | VariablesFile, ...] = ()
    remote_user: Any = None
    serial: Any = None
    free: bool = False
    force_handlers: bool = False
    max_fail_percentage: float | None = None

    @property
    def steps(self) -> Iterator[Step]:
        return steps_in(item for section in self.sections for item in section)

    @property
    def handlers(self) -> list[Step]:
        """All handlers known before the run, including those that includes will add."""
        lists = [steps for step in self.steps if step.preview for steps in step.preview.handlers]
        return [handler for steps in (*self.handler_lists, *lists) for handler in steps]

    @property
    def all_roles(self) -> list[Role]:
        """All roles known before the run, including those that includes will add."""
        used = [use.role for step in self.steps for use in step.context.role_uses]
        return list({role.path: role for role in (*self.roles, *used)}.values())

    @property
    def fixed_variables(self) -> list[SourceDict]:
        return [layer for layer in self.variables if isinstance(layer, SourceDict)]

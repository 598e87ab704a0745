"""Which variables a host sees, in Ansible's order of precedence."""

from __future__ import annotations

import functools
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from jetfleet.engine.login import CONNECTION_VARIABLES, with_other_spellings
from jetfleet.engine.options import Options
from jetfleet.project.inventory import Inventory
from jetfleet.project.model import Context, Play, Role, RoleUse, VariablesFile
from jetfleet.templating.scope import Scope
from jetfleet.templating.source import OMIT, ImplicitValue, UndefinedError

_NO_CONTEXT = Context()


@dataclass
class _Learned:
    """What a run has found out about one host."""

    facts: dict[str, Any] = field(default_factory=dict)
    fact_variables: dict[str, Any] = field(default_factory=dict)
    # From `include_vars`; and from `set_fact` and `register`, which rank above it.
    from_files: dict[str, Any] = field(default_factory=dict)
    variables: dict[str, Any] = field(default_factory=dict)
    changes: int = 0


class _HostVars(Mapping[str, Scope]):
    def __init__(self, inventory: Inventory, scope_of: Callable[[str], Scope]) -> None:
        self._inventory = inventory
        self._scope_of = scope_of

    def __getitem__(self, name: str) -> Scope:
        host = self._inventory.host_named(name)
        if host is None:
            raise KeyError(name)
        return self._scope_of(host)

    def __iter__(self) -> Iterator[str]:
        return iter(self._inventory.hosts)

    def __len__(self) -> int:
        return len(self._inventory.hosts)


class Variables:
    def __init__(self, inventory: Inventory, options: Options) -> None:
        self._inventory = inventory
        self._options = options
        self._learned: dict[str, _Learned] = defaultdict(_Learned)
        # A template that lists all hosts would otherwise collect these once for each pair of hosts.
        self._layers_for_others = functools.lru_cache(2 * len(inventory.hosts))(
            self._as_seen_by_others
        )
        # What is the same for every host. A play keeps its own entries up to date.
        self.magic: dict[str, Any] = {
            "ansible_check_mode": options.check,
            "ansible_diff_mode": options.diff,
            "ansible_forks": options.forks,
            "ansible_inventory_sources": [os.path.abspath(inventory.path)],
            "ansible_playbook_python": sys.executable,
            "ansible_verbosity": options.verbosity,
            "ansible_skip_tags": list(options.selection.skip),
            "ansible_run_tags": list(options.selection.only or ["all"]),
            "groups": inventory.groups,
            "inventory_dir": os.path.dirname(os.path.abspath(inventory.path)),
            "inventory_file": os.path.abspath(inventory.path),
            "omit": OMIT,
        }
        if options.limit is not None:
            self.magic["ansible_limit"] = options.limit

    def scope(
        self,
        host: str,
        play: Play | None = None,
        context: Context = _NO_CONTEXT,
    ) -> Scope:
        return self._scope_of(self._layers(host, play, context))

    def _scope_of(self, layers: Sequence[Mapping[str, Any]]) -> Scope:
        return Scope([*layers, {"hostvars": _HostVars(self._inventory, self._other_hosts())}])

    def _layers(
        self, host: str, play: Play | None = None, context: Context = _NO_CONTEXT
    ) -> list[Mapping[str, Any]]:
        """Return all of a host's variables but `hostvars`, which threads cannot share."""
        learned = self._learned[host]
        role_defaults, role_variables = _role_layers(play.roles if play else (), context.role_uses)
        own = {
            "ansible_facts": learned.facts,
            "group_names": sorted(self._inventory.groups_of(host)),
            "inventory_hostname": host,
            "inventory_hostname_short": host.split(".")[0],
        }
        if play:
            own.update(_role_names(play.roles, context.role_uses))
        fallbacks = self._login_fallbacks(host, play)
        below: list[Mapping[str, Any]] = [
            *role_defaults,
            *self._inventory.layers(host),
            learned.fact_variables,
        ]
        above: list[Mapping[str, Any]] = [
            *role_variables,
            *context.variables,
            learned.from_files,
            learned.variables,
            *(use.parameters for use in context.role_uses),
            *context.include_parameters,
            *self._options.extra_vars,
            self.magic,
            own,
        ]
        for layer in play.variables if play else ():
            if isinstance(layer, VariablesFile):
                below.append(_load(layer, self._scope_of([fallbacks, *below, *above])))
            else:
                below.append(layer)
        return with_other_spellings(fallbacks, [*below, *above])

    def _other_hosts(self) -> Callable[[str], Scope]:
        """A host's scope is kept until it learns something, so a loop renders its lists once."""
        kept: dict[str, tuple[int, Scope]] = {}

        def scope_of(host: str) -> Scope:
            changes = self._learned[host].changes
            if host not in kept or kept[host][0] != changes:
                kept[host] = changes, self._scope_of(self._layers_for_others(host, changes))
            return kept[host][1]

        return scope_of

    def _as_seen_by_others(self, host: str, changes: int) -> list[Mapping[str, Any]]:
        """Return a host's variables for `hostvars`. `changes` is only a key for the cache.

        In Ansible's `hostvars`, `ansible_host` is undefined unless it was set.
        """
        layers = self._layers(host)
        scope = self._scope_of(layers)
        is_set = scope.origin("ansible_host") or scope.partial("ansible_host") is not host
        return layers if is_set else [*layers, {"ansible_host": ImplicitValue(host)}]

    def remember(self, host: str, variables: Mapping[str, Any], *, from_file: bool = False) -> None:
        # Replaced and not changed, because another host's thread may be reading it.
        learned = self._learned[host]
        if from_file:
            learned.from_files = {**learned.from_files, **variables}
        else:
            learned.variables = {**learned.variables, **variables}
        learned.changes += 1

    def remember_facts(self, host: str, facts: Mapping[str, Any]) -> None:
        """Facts come from the node, so none of them may say how or where to log in."""
        learned = self._learned[host]
        learned.facts = {**learned.facts, **{_fact_name(k): v for k, v in facts.items()}}
        named = ((_variable_of_fact(name), value) for name, value in learned.facts.items())
        learned.fact_variables = {k: v for k, v in named if k not in CONNECTION_VARIABLES}
        learned.changes += 1

    def _login_fallbacks(self, host: str, play: Play | None) -> dict[str, Any]:
        user = (play and play.remote_user) or self._options.user
        return {"ansible_host": host, **({"ansible_user": user} if user else {})}


def _role_names(roles: Sequence[Role], uses: Sequence[RoleUse]) -> dict[str, Any]:
    """Return the variables that name the play's roles, the step's role and its parents."""
    direct = [role.name for role in roles if not role.is_dependency]
    names: dict[str, Any] = {
        "role_names": direct,
        "ansible_play_role_names": direct,
        "ansible_dependent_role_names": [role.name for role in roles if role.is_dependency],
        "ansible_role_names": list(dict.fromkeys(role.name for role in roles)),
    }
    if uses:
        own = uses[-1].role
        names.update(role_name=own.name, ansible_role_name=own.name, role_path=str(own.path))
    parents = [
        asker.role
        for asker, use in reversed(list(pairwise(uses)))
        if all(each.path != use.role.path for each in asker.dependencies)
    ]
    if parents:
        names["ansible_parent_role_names"] = [role.name for role in parents]
        names["ansible_parent_role_paths"] = [str(role.path) for role in parents]
    return names


def _role_layers(
    public: Sequence[Role], uses: Sequence[RoleUse]
) -> tuple[list[Mapping[str, Any]], list[Mapping[str, Any]]]:
    """Return the defaults and the variables that a step has from roles, the last winning."""
    for_defaults = list(public)
    variables: list[Mapping[str, Any]] = [layer for role in public for layer in role.variables]
    if uses:
        *askers, own = uses
        for_defaults += [*own.dependencies, *(use.role for use in askers), own.role]
        for use in askers:
            variables += [use.variables, *use.role.variables]
        variables += [layer for role in (*own.dependencies, own.role) for layer in role.variables]
        variables.append(own.variables)
    return [layer for role in for_defaults for layer in role.defaults], variables


def _fact_name(key: str) -> str:
    """Return the name in `ansible_facts` of a key in a task's result."""
    return key if key == "ansible_local" else key.removeprefix("ansible_")


def _variable_of_fact(name: str) -> str:
    """Return the variable that holds a fact. The prefix keeps a node from setting any other."""
    return name if name.startswith("getent_") or name == "ansible_local" else f"ansible_{name}"


def _load(file: VariablesFile, scope: Scope) -> Mapping[str, Any]:
    try:
        names = tuple(str(scope.render(name)) for name in file.names)
    except UndefinedError:
        # The name uses a fact that has not been gathered yet.
        return {}
    return file.load(names)

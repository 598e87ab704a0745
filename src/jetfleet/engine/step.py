"""Runs one step on one host: its conditions, its target, and what it leaves behind."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from jetfleet.engine import login, loops, parallel
from jetfleet.engine.arguments import argument_values
from jetfleet.engine.attempt import Attempt, attempt
from jetfleet.engine.handler_markers import Markers, marker_key
from jetfleet.engine.handlers import Handler, Handlers
from jetfleet.engine.host import Host, Outcome
from jetfleet.engine.keywords import Keywords
from jetfleet.engine.local_files import search_path
from jetfleet.engine.run import Run
from jetfleet.engine.state import HostState
from jetfleet.engine.team import Meeting
from jetfleet.errors import InputError, Problem, UnreachableError, UnsupportedError
from jetfleet.events import Changed, HostFinished, Status
from jetfleet.masking import SECRETS, says_secret
from jetfleet.node.model import Result
from jetfleet.project.layout import is_bundled
from jetfleet.project.model import Play, Step
from jetfleet.remote.connection import Settings
from jetfleet.templating.scope import Scope
from jetfleet.templating.source import NO_ATTRIBUTE, Template, UndefinedError
from jetfleet.transport.base import KnownHost

_HIDDEN = "hidden by no_log"
_STILL_PENDING = "its handlers are still due from a run that was cut short"


@dataclass(frozen=True)
class StepRun:
    """One step of one play, for all its hosts. It is also their `Peers`."""

    run: Run
    play: Play
    step: Step
    names: tuple[str, ...]
    handlers: Handlers
    # The loop variables of the includes that led here.
    included: Mapping[str, Any] = field(default_factory=dict)
    meeting: Meeting | None = None
    # How many times the loops of those includes run the step.
    repeats: int = 1

    def arguments(self, name: str) -> dict[str, Any]:
        defaults = {key: parameter.default for key, parameter in self.step.spec.parameters.items()}
        return defaults | argument_values(self.step, self.scope(name))

    def known(self, name: str) -> KnownHost:
        return self.run.pool.connector.describe(self._settings_of(name).target)

    def scope(self, name: str) -> Scope:
        places = [str(path) for path in self._search_path]
        scope = self.run.variables.scope(name, self.play, self.step.context)
        return scope.extended({"ansible_search_path": places, **self.included})

    def title(self, name: str) -> str:
        # A name that uses `item`, say, is shown as it was written.
        with contextlib.suppress(InputError):
            if isinstance(self.step.name, Template):
                return str(self.scope(name).render(self.step.name))
        return str(self.step.name)

    def execute(self, name: str, state: HostState, title: str) -> tuple[Attempt, HostFinished]:
        started = time.monotonic()
        hidden = "no_log" in self.step.context.settings
        ignored: set[Status] = set()
        try:
            scope = self.scope(name)
            keywords = Keywords(self.step, scope)
            # In a loop these may depend on the item, and are then read once it has run.
            with contextlib.suppress(*([UndefinedError] if self.step.loop else [])):
                hidden = keywords.flag("no_log")
                ignored = _ignored(keywords)
            done = self._all_items(name, scope, state)
            if ran := self._keywords_of_items(scope, done):
                hidden = any(each.flag("no_log") for _, each in ran)
                worst = [_ignored(each) for status, each in ran if status is done.status]
                ignored = set.intersection(*worst)
            if self.step.notify and done.status is Status.SKIPPED:
                done = self._with_owed_handlers(name, keywords, state, done)
            self.record(name, done, state)
        except InputError as error:
            done = _failure(error, state)
            self.record(name, done, state)
        finally:
            if self.meeting:
                self.meeting.leave(name)
        finished = self._finished(name, title, done, time.monotonic() - started)
        if done.status in ignored and not done.refused:
            finished = replace(finished, status=Status.IGNORED)
        return done, _hide(finished) if hidden else finished

    def share(self, name: str, done: Attempt) -> None:
        """Keep the step's facts and variables for this host, whichever host ran it."""
        variables = self.run.variables
        # As in Ansible, a step that has failed sets nothing but its `register`.
        outcome = Outcome() if done.status is Status.FAILED else done.outcome
        for owner, facts in outcome.facts:
            variables.remember_facts(owner or name, facts)
        if outcome.variables:
            variables.remember(name, outcome.variables, from_file=self._reads_variables)
        registered = {self.step.register: done.registered} if self.step.register else {}
        if says_secret(self.step.register):
            SECRETS.learn(registered)
        if registered:
            variables.remember(name, registered)

    def record(self, name: str, done: Attempt, state: HostState) -> None:
        """Record the result for the host that ran the step. As in Ansible, only it is notified."""
        self.share(name, done)
        is_pending = done.outcome.handlers_pending and done.status in (Status.OK, Status.SKIPPED)
        if is_pending:
            done.outcome.notes.append(_STILL_PENDING)
        if not self.step.notify or not (done.status is Status.CHANGED or is_pending):
            return
        scope = self.scope(name)
        # As in Ansible, every item of a loop notifies if any has changed.
        scopes = [each.scope for _, each in self._keywords_of_items(scope, done)] or [scope]
        wanted = {str(each.render(written)) for each in scopes for written in self.step.notify}
        for notification in sorted(wanted):
            name_of = handler_names(self.run, self.play, name)
            self.handlers.called(notification, name_of, self.step.location)
            state.notifications.add(notification)

    def _keywords_of_items(self, scope: Scope, done: Attempt) -> list[tuple[Status, Keywords]]:
        """Return the status and the keywords of each item of a loop that was not skipped."""
        ran = (item for item in done.items if item[0] is not Status.SKIPPED)
        return [(status, Keywords(self.step, scope.extended(own))) for status, own in ran]

    @property
    def _reads_variables(self) -> bool:
        return self.step.spec.name == "include_vars"

    @cached_property
    def _search_path(self) -> tuple[Path, ...]:
        return search_path(self.run.inventory, self.play, self.step)

    def _with_owed_handlers(
        self, name: str, keywords: Keywords, state: HostState, skipped: Attempt
    ) -> Attempt:
        options = self.run.options
        try:
            # The variables of a skipped step need not exist.
            with contextlib.suppress(InputError):
                user = keywords.user(options, keywords.scope)
                users = [] if login.is_rootless(keywords.scope) else ["root", user or "root"]
                settings = self._settings_of(self._target(name, keywords), keywords.scope)
                # A dry run keeps no account of markers, and so removes none.
                markers = Markers() if keywords.flag("check_mode", options.check) else state.markers
                skipped.outcome.handlers_pending |= markers.look_for(
                    marker_key(name, self.play, self.step),
                    lambda: self.run.pool.get(settings),
                    users,
                )
        except UnreachableError as error:
            return Attempt(Status.UNREACHABLE, problem=error.problem)
        return skipped

    def _all_items(self, name: str, scope: Scope, state: HostState) -> Attempt:
        if self.step.loop is None:
            return self._one_item(name, scope, state)
        return loops.over_items(
            self.step,
            self.step.loop,
            scope,
            once=lambda item_scope: self._one_item(name, item_scope, state),
            sleep=lambda seconds: parallel.sleep(seconds, self.run.pool.interrupted),
            repeats=self.repeats,
        )

    def _one_item(self, name: str, scope: Scope, state: HostState) -> Attempt:
        def once(host: Host, added: Result) -> Attempt:
            return attempt(self.step, host, added, after_unapplied=state.has_unapplied_changes)

        try:
            scope = self._with_delegates_login(name, scope)
            if not all(map(scope.holds, self.step.context.when)):
                reason = {"skip_reason": "Conditional result was False"}
                return Attempt(Status.SKIPPED, reason, ran=False)
            if self.step.refusal:
                return Attempt(Status.FAILED, problem=self.step.refusal, refused=True)
            keywords = Keywords(self.step, scope)
            target = self._target(name, keywords)
            host, retry = self._host(name, target, keywords, state), self.step.retry
            done = loops.until_it_holds(self.step, retry, host, once) if retry else once(host, {})
            is_given_away = keywords.flag("delegate_facts") and done.status is not Status.FAILED
            owner = target if is_given_away else None
        except InputError as error:
            return _failure(error, state)
        if isinstance(facts := done.result.get("ansible_facts"), dict):
            done.outcome.facts.append((owner, facts))
        elif self.step.register and done.outcome.variables:
            done.result = {**done.result, "ansible_facts": dict(done.outcome.variables)}
        if owner and done.outcome.variables:
            self.run.variables.remember(
                owner, done.outcome.variables, from_file=self._reads_variables
            )
            done.outcome.variables = {}
        done.ran = not self.step.expand
        if host.check:
            state.has_unapplied_changes |= bool(done.outcome.changes)
            state.has_unknown_results |= done.status in (Status.SKIPPED, Status.UNKNOWN)
        return done

    def _with_delegates_login(self, name: str, scope: Scope) -> Scope:
        """Add the delegate's login variables where the host has none, as Ansible does."""
        if "delegate_to" not in self.step.context.settings:
            return scope
        # The delegate of a step that will be skipped need not exist.
        with contextlib.suppress(InputError):
            theirs = self._scope_at(self._target(name, Keywords(self.step, scope)), scope)
            lacking = [key for key in ("ansible_user", "ansible_port") if key not in scope]
            if not scope.origin("ansible_host") and scope["ansible_host"] == name:
                lacking.append("ansible_host")
            return scope.extended({key: theirs[key] for key in lacking if key in theirs})
        return scope

    def _target(self, name: str, keywords: Keywords) -> str:
        """The host that the step really runs on."""
        is_local = keywords.text("connection") == "local"
        is_local = is_local and "ansible_connection" not in keywords.scope
        target = keywords.text("delegate_to") or ("localhost" if is_local else name)
        return self.run.inventory.host_named(target) or target

    def _host(self, name: str, target: str, keywords: Keywords, state: HostState) -> Host:
        options, pool = self.run.options, self.run.pool
        of_target = keywords.scope if target == name else self._scope_at(target, keywords.scope)
        return self.run.host(
            name,
            keywords.scope,
            lambda: self._settings_of(target, keywords.scope),
            check=keywords.flag("check_mode", options.check),
            diff=keywords.flag("diff", options.diff),
            rootless=login.is_rootless(of_target),
            apt_downloads=self.run.apt_downloads
            if login.is_apt_through_controller(of_target)
            else None,
            user=keywords.user(options, of_target),
            no_log=keywords.flag("no_log"),
            environment=keywords.environment(),
            search_path=self._search_path,
            play_peers=self,
            meeting=self.meeting,
            marker=marker_key(name, self.play, self.step) if self.step.notify else None,
            markers=state.markers,
            delegate=keywords.text("delegate_to") or None,
            connect_own=lambda: pool.get(self._settings_of(name, keywords.scope)),
        )

    def _scope_at(self, name: str, asker: Scope | None) -> Scope:
        """Return a host's variables as they are now, with the loop item that `asker` is at."""
        loop = self.step.loop
        names = [loop.variable, loop.index_variable] if loop else []
        item = {key: asker[key] for key in names if key and asker is not None and key in asker}
        return self.scope(name).extended(item)

    def _settings_of(self, name: str, asker: Scope | None = None) -> Settings:
        """Return how to log in now. A task's `vars` or an earlier `set_fact` may change that."""
        folder = None if is_bundled(self.play.folder) else self.play.folder
        settings = login.settings_for(name, self._scope_at(name, asker), self.run.options, folder)
        for secret in (settings.target.password, settings.become_password):
            SECRETS.add(secret)
        return settings

    def _finished(self, name: str, title: str, done: Attempt, seconds: float) -> HostFinished:
        problem, location = done.problem, self.step.location
        is_users_own = location.line > 0 and not Keywords(self.step, Scope([])).in_bundled_role
        if problem and not problem.location and done.status is Status.FAILED and is_users_own:
            problem = replace(problem, location=location)
        role = self.step.context.role
        return HostFinished(
            host=name,
            task=title,
            status=done.status,
            changes=tuple(done.outcome.changes),
            notes=tuple(done.outcome.notes),
            warnings=tuple(done.outcome.warnings),
            needs_root=tuple(done.outcome.needs_root),
            problem=problem,
            result=done.registered,
            seconds=seconds,
            is_bundled=is_bundled(role.path if role else self.play.folder),
        )


def handler_names(run: Run, play: Play, host: str) -> Callable[[Handler], str]:
    """Return the function that renders a handler's name for that host."""
    return lambda h: StepRun(run, play, h.step, (), Handlers(), h.included).title(host)


def _ignored(keywords: Keywords) -> set[Status]:
    flags = {Status.FAILED: "ignore_errors", Status.UNREACHABLE: "ignore_unreachable"}
    return {status for status, keyword in flags.items() if keywords.flag(keyword)}


def _failure(error: InputError, state: HostState) -> Attempt:
    is_unknown = error.problem.code == NO_ATTRIBUTE and state.has_unknown_results
    status = Status.UNKNOWN if is_unknown else Status.FAILED
    return Attempt(status, problem=error.problem, refused=isinstance(error, UnsupportedError))


def _hide(finished: HostFinished) -> HostFinished:
    problem = finished.problem
    if problem and finished.status is not Status.UNREACHABLE:
        problem = Problem(f"the cause is {_HIDDEN}", location=problem.location)
    return replace(
        finished,
        changes=(Changed(_HIDDEN),) if finished.changes else (),
        needs_root=(Changed(_HIDDEN),) if finished.needs_root else (),
        notes=(),
        warnings=(),
        problem=problem,
        result={"censored": _HIDDEN, "changed": finished.result.get("changed", False)},
    )

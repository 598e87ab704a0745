"""One run's connection to one node: its SSH link, its agents and its lock."""

from __future__ import annotations

import threading
from dataclasses import dataclass, field, replace

from jetfleet.errors import ConnectionLostError, JetfleetError, Problem, UnreachableError
from jetfleet.node.agent.flush import flush_disks
from jetfleet.node.agent.lock import hold_lock
from jetfleet.remote.client import AgentClient
from jetfleet.remote.launch import launch
from jetfleet.remote.messages import Reply, Request
from jetfleet.remote.relay import Relay
from jetfleet.remote.sudo import SudoPassword
from jetfleet.remote.uploads import Recipient
from jetfleet.transport.base import Link, Target
from jetfleet.transport.connector import Connector


@dataclass(frozen=True)
class Settings:
    target: Target
    interpreter: str | None = None
    become_password: str | None = field(default=None, repr=False)
    # Why `ansible_become_password` could not be evaluated. It is raised only if sudo asks.
    become_password_problem: Problem | None = None
    takes_lock: bool = True


@dataclass(frozen=True)
class LockClaim:
    holder: str
    run_id: str


class Connection:
    """One SSH link, and an agent on it for each user that tasks run as. All start on first use."""

    def __init__(
        self,
        settings: Settings,
        connector: Connector,
        sudo_password: SudoPassword,
        interrupted: threading.Event,
        claim: LockClaim | None,
        relay: Relay,
    ) -> None:
        self.settings = settings
        self._connector = connector
        self._sudo_password = sudo_password
        self._interrupted = interrupted
        self._claim = claim
        self._relay = relay
        self._link: Link | None = None
        self._agents: dict[str | None, AgentClient] = {}
        self._lock_warnings: tuple[str, ...] = ()
        self._has_unflushed_changes = False
        self._busy = threading.RLock()

    @property
    def link(self) -> Link:
        with self._busy:
            if self._link is None:
                self._link = self._connector.connect(self.settings.target)
            return self._link

    @property
    def users(self) -> list[str | None]:
        """The users whose agents are running. None stands for the login user."""
        return list(self._agents)

    def agent(self, user: str | None = None) -> AgentClient:
        """Return the agent that runs as `user`, or as the login user."""
        with self._busy:
            user = None if user == self.link.user else user
            if user not in self._agents:
                self._agents[user] = self._start(user)
            return self._agents[user]

    def call(self, request: Request, user: str | None = None) -> Reply:
        """Run a task. If the connection is lost, reconnect and repeat it if that is safe."""
        with self._busy:
            try:
                reply = self._call_once(request, user)
            except ConnectionLostError as lost:
                self.close()
                # A node that stays away has failed already, and is not asked again by `flush`.
                had_changes, self._has_unflushed_changes = self._has_unflushed_changes, False
                reply = self._call_again(request, user, lost)
                self._has_unflushed_changes = had_changes
            self._has_unflushed_changes |= bool(reply.changes) and not request.check
            warnings, self._lock_warnings = self._lock_warnings, ()
            return replace(reply, warnings=warnings + reply.warnings) if warnings else reply

    def flush(self) -> None:
        """Wait until the changes are on the node's disks. The controller's own are left alone."""
        if self._has_unflushed_changes and self.settings.takes_lock:
            self.call(Request(flush_disks), next(iter(self._agents), None))
            self._has_unflushed_changes = False

    def ping(self) -> None:
        for agent in list(self._agents.values()):
            agent.ping()

    def close(self) -> None:
        """Log out. The next call logs in again, and so sees the user's new groups."""
        agents, self._agents = self._agents, {}
        link, self._link = self._link, None
        for agent in agents.values():
            agent.close()
        if link:
            link.close()

    def reconnect(self, timeout: int) -> None:
        """Log in afresh, and give the node `timeout` seconds to answer."""
        self.close()
        ssh_args = ("-o", f"ConnectTimeout={timeout}", *self.settings.target.ssh_args)
        self._link = self._connector.connect(replace(self.settings.target, ssh_args=ssh_args))

    def _call_once(self, request: Request, user: str | None) -> Reply:
        target = self.settings.target
        recipient = None if target.local else Recipient(self._relay, target.name, self.link.user)
        return self.agent(user).call(request, recipient)

    def _call_again(self, request: Request, user: str | None, lost: ConnectionLostError) -> Reply:
        if self._interrupted.is_set() or (request.cancel and request.cancel.is_set()):
            raise lost
        if not request.repeatable:
            raise UnreachableError(
                f"{lost.problem.message}, so it is unknown whether the command ran",
                hint="It was not sent again. Look at the node before you repeat it.",
            )
        try:
            return self._call_once(request, user)
        except UnreachableError as again:
            self.close()
            raise UnreachableError(
                f"{lost.problem.message}, and connecting again failed: {again.problem.message}",
                hint=again.problem.hint or "Check the node's power and cable, then run again.",
                evidence=again.problem.evidence,
            ) from None

    def _start(self, user: str | None) -> AgentClient:
        link = self.link
        agent = launch(
            link,
            self._interrupted,
            interpreter=self.settings.interpreter,
            user=user,
            password=lambda: self._become_password(link.user),
        )
        try:
            if self._claim and self.settings.takes_lock and not self._agents:
                self._take_lock(agent, self._claim)
        except BaseException:
            agent.close()
            raise
        return agent

    def _become_password(self, login_user: str) -> str:
        if problem := self.settings.become_password_problem:
            raise JetfleetError(problem.message, hint=problem.hint, location=problem.location)
        return self.settings.become_password or self._sudo_password.get(login_user)

    def _take_lock(self, agent: AgentClient, claim: LockClaim) -> None:
        who = {"holder": claim.holder, "run_id": claim.run_id, "host": self.settings.target.name}
        reply = agent.call(Request(hold_lock, who))
        if reply.problem:
            raise JetfleetError(reply.problem.message, hint=reply.problem.hint)
        self._lock_warnings = reply.warnings

"""The process that runs a job on one node, from its first attempt to its last.

It starts the launchers, watches its peers, and stops or restarts the ranks as the job's policy
says. So a job behaves alike with and without a controller.
"""

import contextlib
import os
import select
import signal
import subprocess
import time
from typing import Any, Dict, Optional, Set

from jetfleet.node.jobs import control
from jetfleet.node.jobs.record import Job
from jetfleet.node.launch import checkpoints, clean_up, heartbeat, policy, progress, resume, stacks
from jetfleet.node.launch import folder as layout
from jetfleet.node.launch.parts import Parts
from jetfleet.node.launch.policy import AttemptRules, Ending, JobStatus
from jetfleet.node.model import TaskError

_TERMINATED = 128 + signal.SIGTERM
# The time in which ranks may still end by themselves. All often fail alike, clients leave when
# their server does, and `stop` reaches each node with a grace period of its own.
_OWN_EXIT_SECONDS = {policy.FINISHED: 3.0, policy.FAILURE: 1.0, policy.REQUEST: 3.0}
# For the peers to read their stacks, before their ranks lose ours.
_STACKS_SECONDS = 2.0
# How long peers are told of a failure that they have not confirmed.
_NOTIFY_SECONDS = 10.0
_RETRY_SECONDS = 5.0
_COPY_TRIES = 3


class Coordinator:
    def __init__(self, job: Job, plan: Dict[str, Any]) -> None:
        self._job = job
        self._plan = plan
        self._own: int = job.metadata["node_rank"]
        self._rules = AttemptRules(job.metadata)
        self._progress = progress.read(job)
        self._progress["starts"] += 1
        self._parts = Parts(job, plan)
        self._ending: Optional[Ending] = None
        self._is_prepared = self._is_over = self._was_signalled = False
        self._log_size, self._log_changed = 0, time.monotonic()
        self._calls: Dict[int, "subprocess.Popen[bytes]"] = {}
        self._next_call = 0.0
        self._wake_up, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._on_signal)

        def on_change() -> None:
            os.write(wake, b"!")

        self._peers = heartbeat.Heartbeat(plan["peers"], self._own, plan["key"], on_change)

    @property
    def _attempt(self) -> int:
        return len(self._progress["attempts"])

    def run(self) -> int:
        """Run attempts until one is the last, and return the exit code for this node."""
        if self._attempt:
            self._ending = progress.interruption(self._job)
            del self._progress["attempts"][self._ending.attempt :]
        while not (self._ending and self._ending.is_final):
            self._begin_attempt()
            self._end_attempt(self._gather() or self._watch())
        assert self._ending
        self._tell_peers(self._ending)
        if not self._is_stopped():
            clean_up.after(self._job)
        if self._progress["was_cut_short"]:
            return _TERMINATED
        rc = self._progress["rc"] or 0
        return int(rc if rc >= 0 else 128 - rc)

    def _begin_attempt(self) -> None:
        folder, attempts = layout.own_folder(self._job), self._progress["attempts"]
        if self._ending:
            attempts[-1] = self._ending._asdict()
            # A peer may have been through an attempt that this node missed.
            attempts += [attempts[-1]] * (self._ending.attempt - len(attempts))
            for name in os.listdir(folder):
                if name.startswith("rank-"):
                    os.unlink(os.path.join(folder, name))
        attempts.append(None)
        self._parts, self._is_prepared = Parts(self._job, self._plan), False
        self._save(rc=None, was_cut_short=False, has_begun=False, awaits=None)
        if self._ending:
            reason, total = self._text(self._ending), self._rules.policy.restarts + 1
            self._say("attempt {} of {}, because {}".format(self._attempt, total, reason))

    def _gather(self) -> Optional[Ending]:
        """Wait until all nodes can start the attempt. Return an ending if that cannot be."""
        if not (self._rules.is_joint and self._peers.peers):
            return None
        sources = set(self._plan["sources"]) if self._attempt > 1 else set()
        with contextlib.ExitStack() as stack:
            if self._own in sources:
                port = self._plan["peers"][self._own][1]
                stack.enter_context(
                    checkpoints.offering(self._job, self._plan["cwd"], port, self._plan["key"])
                )
            return self._await_peers(sources - {self._own})

    def _await_peers(self, sources: Set[int]) -> Optional[Ending]:
        began, failures = time.monotonic(), []
        while True:
            self._is_prepared = not sources
            found = self._exchange()
            away = self._away(time.monotonic() - began)
            arrived = {n: status for n, status in self._arrived().items() if n not in away}
            prepared = [n for n, status in arrived.items() if status["is_prepared"]]
            if found or (not sources and len(prepared) == len(self._peers.peers)):
                return found
            is_first = self._attempt == 1
            limit = self._plan["timeout"] if is_first else self._rules.policy.restart_timeout
            if away and time.monotonic() - began > limit:
                return self._final(policy.ABSENT, min(away), "{:g} s".format(limit))
            if not is_first:
                self._resume_absent(away)
            for source in sorted(sources & arrived.keys()):
                try:
                    self._fetch(source)
                    sources.remove(source)
                except (OSError, ValueError) as error:
                    failures.append(error)
            if len(failures) >= _COPY_TRIES:
                return self._final(policy.NOT_COPIED, self._own, str(failures[-1]))
            if sources or self._is_prepared:
                self._sleep(heartbeat.INTERVAL_SECONDS)

    def _away(self, waited: float) -> Dict[int, float]:
        """Return the peers that are silent, and for how many seconds they have been."""
        silences = {n: self._peers.silence(n) for n in self._peers.peers}
        return {n: s or waited for n, s in silences.items() if s is None or s > _RETRY_SECONDS}

    def _resume_absent(self, away: Dict[int, float]) -> None:
        """Record a peer that stays away, and ask those that have rebooted to resume the job."""
        lost = min((n for n in away if away[n] > policy.LOST_SECONDS), default=None)
        if lost != self._progress["awaits"]:
            self._save(awaits=lost)
            if lost is not None:
                name = self._job.metadata["nodes"][lost]
                limit = self._rules.policy.restart_timeout
                self._say("waiting up to {:g} s for {} to come back".format(limit, name))
        is_first = all(n > self._own or n in away for n in self._peers.peers)
        if away and is_first and time.monotonic() >= self._next_call:
            self._next_call = time.monotonic() + _RETRY_SECONDS
            for peer in away:
                if peer not in self._calls or self._calls[peer].poll() is not None:
                    self._calls[peer] = resume.call(self._plan, peer)

    def _fetch(self, source: int) -> None:
        endpoint, key = self._plan["peers"][source], self._plan["key"]
        count = checkpoints.fetch(self._job, self._plan["cwd"], source, endpoint, key)
        if count:
            name = self._job.metadata["nodes"][source]
            self._say("copied {} file{} that {} wrote".format(count, "s" * (count > 1), name))

    def _watch(self) -> Ending:
        self._log_changed = time.monotonic()
        self._save(has_begun=True, awaits=None)
        found = self._stop_asked()
        while not found:
            before = dict(self._parts.states)
            self._parts.advance([each["parts"] for each in self._arrived().values()])
            found = self._exchange() or self._rules.judge(self._attempt, self._job_status())
            if not found and self._parts.states == before:
                self._sleep(0.25 if self._parts.awaits_port else heartbeat.INTERVAL_SECONDS)
        return found

    def _end_attempt(self, found: Ending) -> None:
        self._ending = found
        self._exchange()
        if found.cause == policy.STALL:
            self._say("stopping, because {}\n{}".format(self._text(found), stacks.save(self._job)))
            time.sleep(_STACKS_SECONDS if self._peers.peers else 0)
        parts, is_finished = self._parts, found.cause == policy.FINISHED
        deadline = time.monotonic() + _OWN_EXIT_SECONDS.get(found.cause, 0)
        while parts.is_running() and time.monotonic() < deadline and not self._is_stopped():
            self._sleep(0.1)
        parts.note_ends()
        is_main = is_finished and self._rules.policy.ends_with in parts.states
        is_cut_short = not parts.rc and set(parts.states.values()) != {policy.DONE}
        # From here on, a rank that ends has not failed.
        self._progress["attempts"][-1] = found._asdict()
        self._save(rc=None if is_main else parts.rc, was_cut_short=is_cut_short and not is_main)
        if self._is_stopped():
            # `stop` signals each process itself, after a grace period of its own.
            while parts.is_running():
                self._sleep(heartbeat.INTERVAL_SECONDS)
        elif parts.is_running() or not is_finished:
            try:
                control.end_others(self._job, layout.GRACE_SECONDS)
            except TaskError as error:
                self._say(error.message)

    def _tell_peers(self, last: Ending) -> None:
        """Stay until the peers know of the end, or they would take this node for lost."""
        self._is_over, began = True, time.monotonic()
        has_failed = last.cause not in (policy.FINISHED, policy.REQUEST)

        def needs_telling(peer: int, waited: float) -> bool:
            silence, status = self._peers.silence(peer), self._peers.statuses().get(peer, {})
            is_gone = peer == last.node and last.cause in (policy.LOST, policy.ABSENT)
            if is_gone or peer in self._peers.informed or status.get("is_over"):
                return False
            if self._was_signalled:
                return silence is not None and waited < heartbeat.INTERVAL_SECONDS
            if has_failed:
                return waited < _NOTIFY_SECONDS
            return silence is not None and silence < policy.LOST_SECONDS

        self._exchange()
        while any(needs_telling(n, time.monotonic() - began) for n in self._peers.peers):
            self._sleep(0.2)

    def _exchange(self) -> Optional[Ending]:
        """Announce this node's status. Return an ending that `stop` or a peer has come to."""
        size = os.fstat(1).st_size
        if size != self._log_size:
            self._log_size, self._log_changed = size, time.monotonic()
        status = {
            "starts": self._progress["starts"],
            "attempt": self._attempt,
            "is_prepared": self._is_prepared,
            "is_over": self._is_over,
            "parts": self._parts.states,
            "ending": self._ending and self._ending._asdict(),
        }
        self._peers.announce(status, time.monotonic() - self._log_changed)
        others = [Ending(**s["ending"]) for s in self._peers.statuses().values() if s["ending"]]
        return self._stop_asked() or self._rules.adopted(self._attempt, others)

    def _arrived(self) -> Dict[int, heartbeat.Status]:
        """Return the status of the peers that are in this attempt."""
        statuses = self._peers.statuses().items()
        return {n: status for n, status in statuses if status["attempt"] == self._attempt}

    def _job_status(self) -> JobStatus:
        statuses = self._peers.statuses().items()
        quiet = {n: self._peers.quiet(n) for n, _ in statuses}
        return JobStatus(
            parts={**{n: s["parts"] for n, s in statuses}, self._own: self._parts.states},
            silence={n: self._peers.silence(n) or 0 for n, s in statuses if not s["is_over"]},
            quiet={**quiet, self._own: time.monotonic() - self._log_changed},
            failed=self._parts.failed,
        )

    def _stop_asked(self) -> Optional[Ending]:
        if not self._is_stopped():
            return None
        by_user = layout.read(self._job, layout.STOP).get("reason") != layout.AFTER_FAILURE
        return self._final(policy.REQUEST if by_user else policy.FAILURE, self._own)

    def _is_stopped(self) -> bool:
        return layout.is_stopped(self._job)

    def _on_signal(self, number: int, _frame: object) -> None:
        if not self._is_stopped():
            # The node is shutting down. Exiting with no ending on record lets the job be resumed.
            signal.signal(number, signal.SIG_DFL)
            os.kill(os.getpid(), number)
        self._was_signalled = True

    def _final(self, cause: str, node: int, detail: str = "") -> Ending:
        return Ending(self._attempt, cause, node, True, detail)

    def _text(self, found: Ending) -> str:
        return found.text(self._job.metadata["nodes"])

    def _sleep(self, seconds: float) -> None:
        """Wait until a launcher ends, a peer has news or a signal comes."""
        if select.select([self._wake_up], [], [], seconds)[0]:
            os.read(self._wake_up, 4096)

    def _save(self, **values: Any) -> None:
        self._progress.update(values)
        progress.write(self._job, self._progress)

    def _say(self, text: str) -> None:
        layout.say(self._job, text)

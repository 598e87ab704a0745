"""Runs apt-get unattended: it waits for the lock, refreshes old lists, and is never cut short."""

import os
import re
import time
from typing import Callable, List, Optional, Sequence

from jetfleet.node import files
from jetfleet.node.apt import failures, lists, locks, simulation
from jetfleet.node.lib.process import Completed
from jetfleet.node.model import NEEDS_ROOT, TaskError
from jetfleet.node.runtime import Node

Review = Callable[[List[simulation.Step]], None]

# The first unattended upgrade of a new board takes minutes.
LOCK_SECONDS = 600
KEEP_CONFIGURATION = ("force-confdef", "force-confold")

_UNATTENDED = {
    "DEBIAN_FRONTEND": "noninteractive",
    "DEBIAN_PRIORITY": "critical",
    "APT_LISTCHANGES_FRONTEND": "none",
    "NEEDRESTART_MODE": "l",
    "LC_ALL": "C.UTF-8",
    "LANGUAGE": "",
}
# Even a question makes apt write its caches, which a dry run must not.
_WRITE_NOTHING = (
    "-oDir::Cache::pkgcache=",
    "-oDir::Cache::srcpkgcache=",
    "-oDir::Log::Planner=",
)
# Without a terminal apt-get is quiet, and would not say that it took a name for a pattern.
_SIMULATE = ("--simulate", "-oquiet=0", "-oquiet::NoUpdate=true")
_PROGRESS = re.compile(rb"^(?:Get:\d+|Unpacking|Setting up|Removing) [^\r\n]+", re.MULTILINE)


class AptGet:
    """One task's use of apt. `flags` go to each call that installs or removes."""

    def __init__(
        self,
        node: Node,
        *,
        flags: Sequence[str] = (),
        dpkg_options: Sequence[str] = KEEP_CONFIGURATION,
        lock_seconds: float = LOCK_SECONDS,
    ) -> None:
        self.node = node
        self.stdout = ""
        self.stderr = ""
        self._flags = ["--yes", *flags, *("-oDpkg::Options::=--" + o for o in dpkg_options)]
        self._lock_seconds = lock_seconds
        self._tried_refresh = False
        self._refresh_failure: Optional[TaskError] = None

    def ask(self, program: str, *words: str) -> str:
        """Return the output of a command that changes nothing and needs no root."""
        argv = [program, *_WRITE_NOTHING, *words]
        return _checked(self.node.run(argv, check=False, env=_UNATTENDED)).stdout

    def preview(self, words: Sequence[str], named: Sequence[str] = ()) -> simulation.Simulation:
        """Return what `commit` would do, without refreshing the package lists."""

        def simulate(words: Sequence[str]) -> List[simulation.Step]:
            return simulation.parse(self.ask("apt-get", *_SIMULATE, *self._flags, *words))

        with simulation.protecting_l4t(simulate, words, named) as simulated:
            return simulated

    def download(self, url: str, path: str) -> None:
        """Download a file with apt's own downloader, so that its proxy and credentials apply."""
        if self.node.apt_through_controller and url.startswith(("http://", "https://")):
            with open(path, "wb") as file:
                files.receive_into(self.node, self.node.download(url), file)
            return
        lists.check_clock()
        self.ask("/usr/lib/apt/apt-helper", "download-file", url, path)

    def refresh(self) -> None:
        self._tried_refresh = True
        lists.check_clock()
        self.node.progress("refreshing the package lists")
        completed = self._run_downloading(["update"])
        # For a source that is out of reach, apt-get only warns.
        if "Failed to fetch" in completed.stderr:
            raise failures.explain(completed)
        lists.mark_refreshed()

    def refresh_once(self) -> bool:
        """Refresh the lists, even if one source is dead. Return False if that was done before."""
        if self._tried_refresh:
            return False
        try:
            self.refresh()
        except failures.AptError as error:
            self._refresh_failure = error
        return True

    def with_cause(self, error: TaskError) -> TaskError:
        """Add to the error for an unknown package that the lists could not be refreshed."""
        cause = self._refresh_failure
        if cause is None:
            return error
        return TaskError(
            "{}; refreshing the lists failed, as {}".format(error.message, cause.message),
            hint=cause.hint,
            evidence=cause.evidence,
        )

    def commit(
        self,
        words: Sequence[str],
        named: Sequence[str] = (),
        *,
        downloads: bool = True,
        review: Review = lambda steps: None,
    ) -> None:
        """Install, upgrade or remove packages.

        `named` are the L4T packages that may change. `review` sees what apt is about to do, and may
        refuse it.
        """
        if downloads:
            lists.check_clock()
            # The cache is of use offline only if it has the lists that its packages belong to.
            if lists.stale() or self.node.apt_through_controller:
                self.refresh_once()
            if self.node.apt_through_controller:
                from jetfleet.node.apt.through_controller import LIST_FORMAT, cache_lists

                cache_lists(self.node, self.ask("apt-get", "indextargets", "--format", LIST_FORMAT))
        try:
            self._attempt(words, named, review)
        except failures.OutdatedListsError as error:
            if not self.refresh_once():
                raise self.with_cause(error) from None
            self.commit(words, named, downloads=False, review=review)
        else:
            if self._refresh_failure:
                self.node.warn("used old package lists: " + self._refresh_failure.message)

    def run(self, words: Sequence[str], *, interruptible: bool = True) -> Completed:
        if os.geteuid() != 0:
            raise TaskError(
                "changing packages needs root",
                hint="Add `become: true` to the task or the play.",
                code=NEEDS_ROOT,
            )
        deadline = time.monotonic() + self._lock_seconds
        while True:
            locks.wait_until_free(self.node, deadline)
            completed = self.node.run(
                ["apt-get", *words],
                check=False,
                env=_UNATTENDED,
                on_output=self._show_progress,
                interruptible=interruptible,
            )
            lost_race = completed.rc != 0 and "Could not get lock" in completed.stderr
            if not lost_race or time.monotonic() >= deadline:
                return _checked(completed)
            self.node.sleep(locks.POLL_SECONDS)

    def _run_downloading(self, words: Sequence[str]) -> Completed:
        if not self.node.apt_through_controller or os.geteuid() != 0:
            return self.run(words)
        from jetfleet.node.apt import through_controller

        method = through_controller.Method(self.node)
        try:
            with method.serving() as options:
                return self.run([*options, *words])
        except failures.AptError as error:
            raise failures.from_controller(error, method.failures) from None

    def _attempt(self, words: Sequence[str], named: Sequence[str], review: Review) -> None:
        def simulate(words: Sequence[str]) -> List[simulation.Step]:
            return simulation.parse(self.run([*_SIMULATE, *self._flags, *words]).stdout)

        with simulation.protecting_l4t(simulate, words, named) as simulated:
            review(simulated.steps)
            # The long part comes first, while Ctrl-C can still do no harm.
            self._run_downloading(["--download-only", *self._flags, *simulated.words])
            completed = self.run([*self._flags, *simulated.words], interruptible=False)
        self.stdout += completed.stdout
        self.stderr += completed.stderr

    def _show_progress(self, stream: str, data: bytes) -> None:
        for line in _PROGRESS.findall(data)[-1:]:
            self.node.progress(line.decode("utf-8", "replace"))


def _checked(completed: Completed) -> Completed:
    if completed.rc != 0 or failures.names_unknown_package(completed):
        raise failures.explain(completed)
    return completed

"""The program that a build's job runs. It needs no controller, and goes on where it stopped."""

import contextlib
import glob
import os
import re
import shutil
import subprocess
import sys
import time
from functools import partial
from typing import Any, Callable, Dict, List, Optional, Tuple

from jetfleet.node import files
from jetfleet.node.build import archive, layout
from jetfleet.node.build.output import StageOutput
from jetfleet.node.jobs import record
from jetfleet.node.lib import disk
from jetfleet.node.model import TaskError
from jetfleet.node.runtime import shell_line
from jetfleet.node.swap import system

_REPORT_SECONDS = 2.0
# The most compiling that a power cut costs, besides the time that a flush takes.
_FLUSH_SECONDS = 60.0
_COMPILED = re.compile(r"\.(o|lo|a|la|so[.\d]*)$")
_KILLED = (-9, 137)


class OutOfMemoryError(TaskError):
    pass


class Worker:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.tree = os.path.join(folder, layout.TREE)
        self.plan = layout.read(folder, layout.PLAN)
        self.state = layout.read(folder, layout.STATE)
        self.flushed_at = time.monotonic()

    def run(self) -> int:
        steps = self._steps()
        first = self.state.get("done", 0)
        if self.state.get("failure") and not self.state["failure"]["out_of_memory"]:
            # The user may have repaired the node, which configure has to see.
            first = min(first, 1)
        self._save(failure=None, product=None, steps=len(steps), jobs=self._jobs())
        if first and self.plan["after_restart"]:
            self._drop_unflushed_objects()
        for number, (name, step) in list(enumerate(steps))[first:]:
            self._save(done=number, stage=name, progress="")
            _say("{} ({} of {})".format(name, number + 1, len(steps)))
            try:
                step()
                # A stage that counts as done must not lose its files to a power cut.
                self._flush()
            except OSError as error:
                return self._fail(TaskError(str(error)))
            except TaskError as error:
                return self._fail(error)
        return 0

    def _steps(self) -> List[Tuple[str, Callable[[], None]]]:
        stages = [(stage["name"], partial(self._run_stage, stage)) for stage in self.plan["stages"]]
        return [("unpack", self._unpack), *stages, ("pack", self._pack)]

    def _jobs(self) -> int:
        by_memory = system.memory("MemAvailable") // self.plan["memory_per_job"]
        jobs = self.plan["jobs"] or max(1, min(len(os.sched_getaffinity(0)), by_memory))
        return int(min(jobs, self.state.get("most_jobs", jobs)))

    def _unpack(self) -> None:
        os.makedirs(os.path.join(self.tree, "tmp"), exist_ok=True)
        draft = os.path.join(self.tree, "unpacking")
        for name, file_name in self.plan["archives"].items():
            target = os.path.join(self.tree, name)
            for stale in (draft, target):
                shutil.rmtree(stale, ignore_errors=True)
            archive.unpack(os.path.join(self.folder, layout.INPUTS, file_name), draft)
            tops = [os.path.join(draft, entry) for entry in os.listdir(draft)]
            is_wrapped = len(tops) == 1 and os.path.isdir(tops[0]) and not os.path.islink(tops[0])
            os.rename(tops[0] if is_wrapped else draft, target)

    def _run_stage(self, stage: Dict[str, Any]) -> None:
        if stage["unless"] and os.path.exists(os.path.join(self.tree, stage["unless"])):
            return
        while True:
            rc, output = self._attempt(stage)
            if rc == 0:
                break
            if not (output.out_of_memory or rc in _KILLED):
                raise TaskError("", evidence=output.evidence)
            is_parallel = layout.JOBS_MARK in " ".join([*stage["argv"], *stage["env"].values()])
            if self.state["jobs"] == 1 or not is_parallel:
                raise OutOfMemoryError("it ran out of memory", evidence=output.evidence)
            fewer = self.state["jobs"] // 2
            self._save(jobs=fewer, most_jobs=fewer)
            _say("out of memory; going on with {} at a time".format(fewer))
        for unmet in output.unmet:
            raise TaskError(unmet["message"], hint=unmet["hint"], evidence=output.clues(unmet))

    def _attempt(self, stage: Dict[str, Any]) -> Tuple[int, StageOutput]:
        argv = [self._fill(word) for word in stage["argv"]]
        env = {key: self._fill(value) for key, value in stage["env"].items()}
        _say("$ " + shell_line(argv))
        output, saved_at = StageOutput(stage["expect"]), time.monotonic()
        # Read back from the log, since a daemon that a compiler leaves would hold a pipe open.
        with open(os.path.join(self.folder, record.LOG), "rb") as log:
            log.seek(0, os.SEEK_END)
            child = subprocess.Popen(
                argv,
                cwd=os.path.join(self.tree, stage["cwd"]),
                env={**os.environ, "TMPDIR": os.path.join(self.tree, "tmp"), **env},
                preexec_fn=_lower_priority,
            )
            rc: Optional[int] = None
            while rc is None:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    rc = child.wait(0.5)
                output.feed(log.read())
                is_due = time.monotonic() - saved_at > _REPORT_SECONDS
                if is_due and output.progress != self.state["progress"]:
                    with contextlib.suppress(OSError):  # A full disk is the stage's to report.
                        self._save(progress=output.progress)
                    saved_at = time.monotonic()
                if time.monotonic() - self.flushed_at > _FLUSH_SECONDS:
                    with contextlib.suppress(OSError):
                        self._flush()
        output.feed(b"\n")
        return rc, output

    def _pack(self) -> None:
        made = glob.glob(os.path.join(glob.escape(self.tree), self.plan["product"]))
        if len(made) != 1:
            raise TaskError("expected one {}, found {}".format(self.plan["product"], len(made)))
        is_folder = os.path.isdir(made[0])
        name = self.plan["name"] + ".tar.gz" if is_folder else os.path.basename(made[0])
        path = os.path.join(self.folder, layout.PRODUCT, name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        (archive.pack if is_folder else shutil.copyfile)(made[0], path)
        disk.flush_tree(self.folder)
        size, sha256 = os.path.getsize(path), files.sha256_of(path)
        self._save(product={"name": name, "size": size, "sha256": sha256})

    def _flush(self) -> None:
        stamp = os.path.join(self.folder, layout.FLUSHED)
        self.flushed_at = time.monotonic()
        open(stamp + ".new", "w").close()
        disk.flush_tree(self.folder)
        os.replace(stamp + ".new", stamp)

    def _drop_unflushed_objects(self) -> None:
        """Delete what was compiled after the last flush. make would take it for whole."""
        stamp = os.path.join(self.folder, layout.FLUSHED)
        # Without a stamp, all that was made since the sources were unpacked is in doubt.
        since = os.stat(stamp if os.path.exists(stamp) else self.tree).st_mtime
        for folder, _, names in os.walk(self.tree):
            for name in filter(_COMPILED.search, names):
                if os.lstat(os.path.join(folder, name)).st_mtime > since:
                    os.unlink(os.path.join(folder, name))

    def _fill(self, text: str) -> str:
        jobs = str(self.state["jobs"])
        return text.replace(layout.JOBS_MARK, jobs).replace(layout.TREE_MARK, self.tree)

    def _fail(self, error: TaskError) -> int:
        _say("failed: " + error.message if error.message else "failed")
        failure = {"message": error.message, "hint": error.hint, "evidence": error.evidence}
        self._save(failure={**failure, "out_of_memory": isinstance(error, OutOfMemoryError)})
        return 1

    def _save(self, **news: Any) -> None:
        self.state.update(news)
        layout.FORMAT.write(os.path.join(self.folder, layout.STATE), self.state)


def _say(text: str) -> None:
    with contextlib.suppress(OSError):
        os.write(1, "jetfleet: {}\n".format(text).encode(errors="replace"))


def _lower_priority() -> None:
    """Lower our priority, so that sshd keeps answering and the OOM killer picks a compiler."""
    os.nice(10)
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as file:
        file.write("1000")


def main() -> None:
    os.umask(0o022)
    sys.exit(Worker(sys.argv[1]).run())

"""Reads the Python stacks of a job's ranks on this node. `python_hook.py` is the other half."""

import codecs
import contextlib
import itertools
import os
import re
import select
import shlex
from typing import Any, Dict, Iterator, List, Mapping, Optional, Tuple

from jetfleet.node.jobs import control
from jetfleet.node.jobs.record import Job, State
from jetfleet.node.launch import debug_hook, python_hook
from jetfleet.node.launch import folder as layout
from jetfleet.node.launch.folder import JobName
from jetfleet.node.launch.launchers import ASSIGNMENTS
from jetfleet.node.lib import sysfs
from jetfleet.node.lib.process_tree import Process
from jetfleet.node.lib.threads import each_at_once
from jetfleet.node.lib.words import split_assignments
from jetfleet.node.model import Result, task
from jetfleet.node.pytorch import libuv_hook
from jetfleet.node.runtime import Node

# In the job's own folder: the hook, and the stacks from before a stalled job was ended.
_HOOK_FOLDER = "python"
_SAVED = "stacks.json"

# JetPack 4 also has Python 2, which cannot read the hook.
_SITECUSTOMIZE = """import os, sys
if sys.version_info >= (3, 6):
    import jetfleet_hook, jetfleet_libuv
    debug = __import__("jetfleet_debug") if {!r} in os.environ else None
    jetfleet_hook.main(__file__)
    if debug:
        debug.main()
""".format(debug_hook.RANK_VARIABLE)
_ANSWER_SECONDS = 2.0
_TRIES = 4
_FRAME = re.compile(r'^  File "(.*)", line (\d+|\?\?\?) in (.*)$', re.MULTILINE)
_LIBRARY_FOLDER = re.compile(r".*/(?:(?:site|dist)-packages|lib/python3\.\d+)/")
_LAUNCHERS = re.compile(r"torch/distributed/(run|launch)\.py|accelerate/commands/launch\.py")


def install(own: str) -> None:
    """Write the hook into the job's own folder."""
    folder = os.path.join(own, _HOOK_FOLDER)
    os.makedirs(folder, exist_ok=True)
    files = {"sitecustomize.py": _SITECUSTOMIZE}
    for name, module in (("hook", python_hook), ("debug", debug_hook), ("libuv", libuv_hook)):
        source = vars(module)["__loader__"].get_source(module.__name__)
        files["jetfleet_{}.py".format(name)] = source
    for name, text in files.items():
        with open(os.path.join(folder, name), "wb") as file:
            file.write(text.encode())


def hook_variables(own: str, variables: Mapping[str, str]) -> Dict[str, str]:
    """Return what a rank's environment needs for its Python processes to load the hook."""
    folders = [os.path.join(own, _HOOK_FOLDER), variables.get("PYTHONPATH")]
    return {"PYTHONPATH": ":".join(filter(None, folders))}


def keeping_hook(own: str, words: List[str]) -> List[str]:
    """Return the command with the hook in a `PYTHONPATH=...` that it begins with."""
    first = os.path.join(own, _HOOK_FOLDER) + ":"
    if len(words) == 1:
        start = "^(?:export |env )?{}PYTHONPATH=(?=\\S)".format(ASSIGNMENTS)
        return [re.sub(start, lambda found: found.group() + shlex.quote(first), words[0])]
    assignments, rest = split_assignments(words)
    start = "^PYTHONPATH=(?=.)"
    return [re.sub(start, lambda found: found.group() + first, each) for each in assignments] + rest


@task
def read_stacks(node: Node, *, name: JobName, job_id: str) -> Result:
    """Return the `processes` of a running job, or those that were saved before it was ended."""
    job = layout.find(name, job_id)
    if job is None:
        return {"processes": []}
    if job.state is not State.RUNNING:
        return {"processes": layout.read(job, _SAVED).get("processes", [])}
    return {"processes": collect(job)}


def save(job: Job) -> str:
    """Keep the stacks of this node's ranks for `jetfleet stacks`, and return them as text."""
    found = collect(job)
    with contextlib.suppress(OSError):
        layout.FORMAT.write(os.path.join(layout.own_folder(job), _SAVED), {"processes": found})
    return "".join(line + "\n" for line in _as_text(found))


def collect(job: Job) -> List[Dict[str, Any]]:
    """Return the job's Python processes, oldest first, without launchers such as torchrun.

    Each has `part`, `rank`, `pid`, and `threads` or an `error`. The main thread comes first, and a
    thread is a list of frames with the innermost last.
    """
    members = sorted(control.remaining(job), key=lambda each: (each.started, each.pid))
    # Two readers of one pipe would each get a part.
    with control.locked(os.path.join(layout.own_folder(job), _HOOK_FOLDER + ".lock")):
        return list(filter(None, each_at_once(_inspect, members)))


def _inspect(process: Process) -> Optional[Dict[str, Any]]:
    proc = "/proc/{}".format(process.pid)
    variables = sysfs.text(proc + "/environ") or ""
    rank = re.search(r"(?:^|\0)RANK=(\d+)", variables)
    part = re.search(r"(?:^|\0)JETFLEET_PART=([^\0]+)", variables)
    hook = _find_hook(proc)
    if not rank or not hook:
        return None
    found = {"rank": int(rank.group(1)), "pid": process.pid, "threads": [], "error": None}
    found["part"] = part.group(1) if part else layout.MAIN_PART
    if re.search(r"^State:\s+[Tt]", sysfs.text(proc + "/status") or "", re.MULTILINE):
        return {**found, "error": "the process is suspended"}
    try:
        dump = _ask(*hook)
        threads = _parse(dump.decode(errors="replace"), proc)
    except OSError:
        return None  # It has ended.
    if not threads:
        return {**found, "error": "the process did not answer"}
    if any(_LAUNCHERS.fullmatch(frame["file"]) for frame in threads[0]):
        return None
    return {**found, "threads": threads, "holds_gil": not dump.endswith(python_hook.END)}


def _find_hook(proc: str) -> Optional[Tuple[int, str]]:
    """Return the id of the hook's thread and a path to its pipe, if the process has both."""
    for thread in sysfs.entries(proc + "/task", r"\d+"):
        name = sysfs.text(thread + "/comm") or ""
        inode = re.fullmatch(python_hook.THREAD_PREFIX + "([0-9a-f]+)", name)
        for path in sysfs.entries(proc + "/fd", r"\d+") if inode else []:
            with contextlib.suppress(OSError):
                if inode and os.readlink(path) == "pipe:[{}]".format(int(inode.group(1), 16)):
                    return int(os.path.basename(thread)), path
    return None


def _ask(thread: int, path: str) -> bytes:
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as pipe:
        pipe.read()  # A late answer to an earlier request.
        dump = b""
        for _ in range(_TRIES):
            # Linux gives a signal to the thread whose id it was sent to.
            os.kill(thread, python_hook.SIGNAL)
            while select.select([pipe], [], [], _ANSWER_SECONDS)[0]:
                piece = pipe.read()
                dump += piece or b""
                if not piece or dump.endswith(python_hook.END):
                    return dump
            if dump:
                break
        return dump


def _parse(dump: str, proc: str) -> List[List[Dict[str, Any]]]:
    """Parse faulthandler's text, which has the newest thread and the innermost frame first."""
    blocks = reversed(re.split(r"^(?=Thread|Current thread).*", dump, flags=re.MULTILINE))
    threads = ([_frame(proc, *each) for each in _FRAME.findall(block)[::-1]] for block in blocks)
    return [frames for frames in threads if frames and frames[0]["function"] != "_serve_stacks"]


def _frame(proc: str, path: str, line: str, function: str) -> Dict[str, Any]:
    """Describe a frame, with a file name that is the same on nodes with other home folders."""
    path, number, cwd = _unescaped(path), int(line.strip("?") or 0), os.readlink(proc + "/cwd")
    source = b""
    # Through its own root folder, since it may be in a container.
    with contextlib.suppress(OSError), open(proc + "/root" + os.path.join(cwd, path), "rb") as file:
        source = next(itertools.islice(file, max(number - 1, 0), None), b"")
    name = _LIBRARY_FOLDER.sub("", path)
    return {
        "file": name[len(cwd) + 1 :] if name.startswith(cwd + "/") else name,
        "line": number,
        "function": _unescaped(function),
        "source": source.decode(errors="replace").strip(),
        "is_library": name != path or path.startswith("<frozen "),
    }


def _unescaped(text: str) -> str:
    """Undo faulthandler's escapes for what is not ASCII."""
    escape = r"\\(x[0-9a-f]{2}|u[0-9a-f]{4}|U000[0-9a-f]{5})"
    return re.sub(escape, lambda found: codecs.decode(found.group(), "unicode_escape"), text)


def _as_text(found: List[Dict[str, Any]]) -> Iterator[str]:
    oldest = {(each["part"], each["rank"]): each for each in reversed(found)}
    for (part, rank), each in sorted(oldest.items()):
        of_part = "" if part == layout.MAIN_PART else " of " + part
        title = "Stack of rank {}{} (most recent call last):".format(rank, of_part)
        yield title + (" " + each["error"] if each["error"] else "")
        for frame in each["threads"][0] if each["threads"] else []:
            yield '  File "{file}", line {line}, in {function}'.format(**frame)
            yield from ["    " + frame["source"]] if frame["source"] else []

"""Starts this node's share of a job, under torchrun, mpirun or no launcher."""

import os
import shutil
from pathlib import Path
from typing import Any, Dict, List, Optional

from jetfleet.node.jobs import control
from jetfleet.node.launch import (
    at_boot,
    claim,
    command,
    coordinator,  # noqa: F401  The helper's program has the modules that are imported by now.
    helper,
    in_container,
    launchers,
    resume,
    stacks,
    temporary,
    torchrun,
    watch,
    written,
)
from jetfleet.node.launch import folder as layout
from jetfleet.node.launch.folder import JobName
from jetfleet.node.lib import disk, environment, occupancy, stored
from jetfleet.node.lib.login_locale import IN_OWN_LOCALE
from jetfleet.node.lib.words import VARIABLES
from jetfleet.node.model import Result, TaskError, task
from jetfleet.node.python.env import PythonEnv
from jetfleet.node.runtime import Node, shell_line

# What plan.json keeps of a part, besides its launcher's command line.
_PLANNED = ("mode", "variables", "slots", "after", "ready_port", "ready_timeout")


@task
def start_job(
    node: Node,
    *,
    job: Dict[str, Any],
    parts: List[Dict[str, Any]],
    plan: Dict[str, Any],
    secrets: List[str],
    program: Optional[str] = None,
    cwd: Path,
    shared_cwd: Optional[Path] = None,
    versions: Dict[str, Any],
) -> Result:
    """Start this node's `parts`, and return the job's state. `fleet.launch.spec` makes them.

    `job` is what is recorded, and has the `secrets` masked. With a `program` the job is temporary,
    and runs in a folder where that text is program.py. With `shared_cwd`, `cwd` is a copy of that.
    """
    name = JobName(job["name"]).text
    started = layout.find(name, job["id"])
    if started and started.metadata["node_rank"] == job["node_rank"]:
        return {"job": watch.describe(started)}  # The reply to the first request was lost.
    if started:
        raise TaskError(
            "another node of this job has the same {}".format(layout.jobs_dir()),
            hint="List each board once. Where homes are shared, link that folder to a local disk.",
        )
    # Relative to the home folder, which differs between nodes, unless the job is temporary.
    folder = temporary.create_folder(job["id"]) if program else layout.JOBS_DIR + "/" + name
    own = os.path.join(os.path.expanduser("~"), folder, job["id"])
    plan = {
        **plan,
        "cwd": own if program else str(Path.home() / cwd),
        "project_python": node.project_python,
        "shared_cwd": shared_cwd and str(Path.home() / shared_cwd),
        "helper": os.path.join(folder, job["id"], layout.HELPER),
    }
    extra = {"TMPDIR": folder} if program else {}
    parts = [{**each, "variables": {**VARIABLES, **each["variables"], **extra}} for each in parts]
    pythons = {each["name"]: PythonEnv.resolve(node, each["python"]) for each in parts}
    restarts = job["policy"]["restarts"]

    def write_files() -> None:
        for each in (os.path.dirname(own), own):
            os.makedirs(each, mode=0o700, exist_ok=True)
        _write_helper(own)
        commands, plan["parts"] = {}, {}
        for part in parts:
            python = pythons[part["name"]]
            argv = _rank_command(node, own, plan["cwd"], part, python)
            commands[part["name"]] = {"argv": argv, "env": part["env"]}
            planned = {key: part[key] for key in _PLANNED}
            argv = _launch_command(own, plan, part, python)
            plan["parts"][part["name"]] = {**planned, "argv": argv, "image": python.image}
        notice = _notice(job, plan["cwd"], list(pythons.values()))
        plan["argv"] = ["/bin/sh", os.path.join(own, layout.HELPER), "coordinate", notice.argument]
        # The login's environment is for after a reboot. `clean_up` removes this file's secrets.
        login = node.environment if restarts else {}
        private = {"parts": commands, "secrets": secrets, "login": login}
        layout.FORMAT.write(os.path.join(own, layout.COMMAND), private)
        layout.FORMAT.write(os.path.join(own, layout.PLAN), plan)
        layout.FORMAT.write(os.path.join(own, layout.VERSIONS), versions)

    node.use_login_locale()
    if program:
        # Its controller watches the ranks and ends them, so it needs no coordinator.
        write_files()
        _write(own, torchrun.PROGRAM, program)
        argv, metadata = plan["parts"][layout.MAIN_PART]["argv"], layout.FORMAT.mark(job)
        started = control.start(
            folder, argv, env=node.environment, metadata=metadata, outlive_logout=False
        )
        return {"job": watch.describe(started)}
    with layout.locked():
        layout.set_aside(name)
        try:
            write_files()
            if restarts or shared_cwd:
                written.note_start(own, plan["cwd"])
            if restarts:
                disk.flush_tree(os.path.dirname(own))
                _resume_at_boot(node, job, plan)
            started = resume.start_coordinator(os.path.dirname(own), job, plan, node.environment)
        except (OSError, TaskError):
            shutil.rmtree(own, ignore_errors=True)
            at_boot.remove(job["id"])
            raise
        claim.release()
    occupancy.withdraw(job["id"])
    return {"job": watch.describe(started)}


def _resume_at_boot(node: Node, job: Dict[str, Any], plan: Dict[str, Any]) -> None:
    if not at_boot.add(job["id"], plan):
        others = "a peer with the keys of the hostfile role, or " * bool(plan["peers"])
        node.warn(
            "there is no crontab for this user, so after a reboot only {}a `run` that is still "
            "following can resume the job".format(others)
        )


def _notice(job: Dict[str, Any], cwd: str, pythons: List[PythonEnv]) -> occupancy.Notice:
    # A venv's python is itself a link that leads out of the venv.
    on_node = (each for each in pythons if not each.container or each.container.site)
    prefixes = [os.path.dirname(os.path.dirname(each.path)) for each in on_node]
    paths = {os.path.realpath(each) for each in (cwd, *prefixes) if os.path.isabs(each)}
    folders = sorted(each for each in paths if each != "/usr" and not claim.holds_home(each))
    owner = "{user}@{host}".format(**job["origin"]) if job["origin"] else ""
    return occupancy.Notice(occupancy.RUNNING, job["name"], job["id"], owner, folders=folders)


def _write_helper(own: str) -> None:
    program = control.write_program(os.path.join(own, layout.HELPER + ".pyz"), helper)
    _write(own, layout.HELPER, 'exec {} {} "$@"\n'.format(IN_OWN_LOCALE, shell_line(program)))
    stored.reserve(os.path.join(own, layout.STOP))
    stacks.install(own)


def _rank_command(
    node: Node, own: str, cwd: str, part: Dict[str, Any], python: PythonEnv
) -> List[str]:
    """Return what each rank of the part runs, and write the programs that go first on its PATH."""
    words, mode, variables = part["words"], part["mode"], part["variables"]
    if python.note and (mode == "torch" or command.starts_python(words)):
        node.warn(python.note)
    joins_launcher = mode == "plain" and len(part["hosts"]) > 1 and "MASTER_ADDR" in variables
    if joins_launcher:
        words = launchers.with_cluster(words, variables)
    programs = {}
    if not python.exists:
        # Otherwise a `python3` further on in the command would silently be the system's.
        echo = shell_line(["echo", "there is no Python at " + python.path])
        programs = dict.fromkeys(
            ("python", "python3"), "#!/bin/sh\n{} >&2\nexit 127\n".format(echo)
        )
    if part["has_accelerate"] and (joins_launcher or mode != "plain"):
        options = launchers.accelerate_options(variables) if joins_launcher else None
        accelerate = python.inside.command(["-m", "accelerate.commands.accelerate_cli"])
        programs["accelerate"] = launchers.accelerate_wrapper(accelerate, options)
    folder = os.path.join(own, layout.PROGRAMS, part["name"])
    for name, script in programs.items():
        os.makedirs(folder, exist_ok=True)
        os.chmod(_write(folder, name, script), 0o700)
    argv = command.argv_of(node, stacks.keeping_hook(own, words), python)
    return in_container.around_rank(argv, python, own, cwd, part)


def _launch_command(
    own: str, plan: Dict[str, Any], part: Dict[str, Any], python: PythonEnv
) -> List[str]:
    """Return the command line that starts the part's ranks. `own` is the folder of our files."""
    program = ["/bin/sh", os.path.join(own, layout.HELPER)]
    if part["mode"] == "torch":
        argv = _torchrun(own, plan, part, python.inside)
        argv = in_container.around_torchrun(argv, python, own, plan["cwd"], part)
    elif part["mode"] == "plain":
        argv = [*program, "rank", part["name"]]
    elif part["variables"]["NODE_RANK"] == "0":
        argv = _mpirun(own, plan, part)
    else:
        argv = [*program, "await", part["name"]]
    # Set after the environment file is read, which may be missing or out of date.
    argv = ["env", *map("=".join, part["variables"].items()), *argv]
    return list(map(str, environment.provisioned(argv)))


def _torchrun(own: str, plan: Dict[str, Any], part: Dict[str, Any], python: PythonEnv) -> List[str]:
    source = vars(torchrun)["__loader__"].get_source(torchrun.__name__)
    variables = part["variables"]
    # With underscores, the only spelling before torch 2.0.
    options = {
        "nnodes": len(part["hosts"]),
        "node_rank": variables["NODE_RANK"],
        "nproc_per_node": part["slots"],
        "rdzv_backend": "static",
        "rdzv_conf": "timeout={}".format(plan["timeout"]),
        "master_addr": variables["MASTER_ADDR"],
        "master_port": variables["MASTER_PORT"],
        "max_restarts": 0,
        "monitor_interval": 0.2,
        # Otherwise each job leaves a folder in /tmp.
        "log_dir": os.path.join(own, "torchrun"),
    }
    given = ["--{}={}".format(*option) for option in options.items()]
    given += part["launcher_args"]
    return python.command([_write(own, "start_torchrun.py", source), *given, "--no_python"])


def _mpirun(own: str, plan: Dict[str, Any], part: Dict[str, Any]) -> List[str]:
    name, given = part["name"], part["launcher_args"]
    hosts = "".join("{} slots={}\n".format(*each) for each in part["hosts"])
    settings = {
        "plm_rsh_agent": "/bin/sh {} ssh".format(os.path.join(own, layout.HELPER)),
        "plm_rsh_no_tree_spawn": "1",
    }
    # By default mpirun would tie a rank, with all of torch's threads, to one core.
    placing = {"map-by": "slot", "bind-to": "none"}
    named = {word.lstrip("-").partition("=")[0] for word in given}
    return [
        *("mpirun", "--hostfile", _write(own, "hostfile-" + name, hosts)),
        *("-np", part["variables"]["WORLD_SIZE"]),
        *(word for key in placing if key not in named for word in ("--" + key, placing[key])),
        *(["--allow-run-as-root"] if os.geteuid() == 0 else []),
        *(word for setting in settings.items() for word in ("--mca", *setting)),
        *given,
        *("/bin/sh", "-c", "exec {} rank {}".format(layout.helper_line(plan), name)),
    ]


def _write(folder: str, name: str, text: str) -> str:
    path = os.path.join(folder, name)
    with open(path, "wb") as file:
        file.write(os.fsencode(text))
    return path

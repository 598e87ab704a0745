"""Turns the options of `jetfleet run`, and its job file, into a request."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TypeVar

from jetfleet.cli.job_session import job_name
from jetfleet.engine.sync import Tree
from jetfleet.errors import Findings, InputError, Location
from jetfleet.fleet.cluster.values import Restarts, Slots
from jetfleet.fleet.containers.values import ImageName
from jetfleet.fleet.launch import environment
from jetfleet.fleet.launch.job import Mode
from jetfleet.fleet.launch.job_file import JobFile, load_job_file
from jetfleet.fleet.launch.origin import Origin
from jetfleet.fleet.launch.request import JobRequest, PartRequest, check_words
from jetfleet.fleet.launch.source import CopyOptions, source_tree
from jetfleet.node.launch.folder import WORK_FOLDER
from jetfleet.node.launch.policy import Policy
from jetfleet.node.values import TextValue

V = TypeVar("V", bound=TextValue)


def read_request(args: argparse.Namespace, findings: Findings) -> JobRequest:
    """Raise InputError for bad usage or a bad job file. Options win over the file."""
    env = environment.from_options(args.env)
    job = _read_command(args) if args.file is None else _read_file(args, findings)
    restarts = _option(args, "restarts", Restarts)
    tree, origin = read_folder(args)
    pushed_to = Path(WORK_FOLDER, Path(origin.folder).name) if tree else Path()
    return JobRequest(
        parts=job.parts,
        cwd=Path(args.chdir) if args.chdir else pushed_to,
        origin=origin,
        name=job.name if args.name is None else job_name(args.name),
        file=args.file,
        push=args.push,
        tree=tree,
        env=env,
        policy=job.policy._replace(
            restarts=restarts.number if restarts else job.policy.restarts,
            stall_timeout=args.stall_timeout or job.policy.stall_timeout,
            keep_going=args.keep_going or job.policy.keep_going,
        ),
        wait=args.wait,
    )


def read_folder(args: argparse.Namespace) -> tuple[Tree | None, Origin]:
    """List what `--push` sends, and describe that folder, or else the current one."""
    if args.push is None:
        return None, Origin.of(Path())
    folder = Path(args.push).expanduser()
    if not args.push or not folder.is_dir():
        raise InputError(f"there is no folder '{args.push}'", location=Location("--push"))
    given = CopyOptions(follow_links=args.follow_links, force=args.force)
    return source_tree(args.push, given, for_job=True), Origin.of(folder)


def _read_command(args: argparse.Namespace) -> JobFile:
    mode, slots = Mode(args.mode), _option(args, "nproc_per_node", Slots)
    check_words(args.words, mode)
    if slots and mode is Mode.PLAIN:
        raise InputError("--nproc-per-node goes with --torch or --mpi")
    part = PartRequest(
        command=tuple(args.words),
        mode=mode,
        per_node=slots.number if slots else None,
        image=_option(args, "image", ImageName),
        launcher_args=environment.launcher_options(
            args.launcher_args or "", mode, Location("--launcher-args")
        ),
    )
    return JobFile(None, (part,), Policy())


def _read_file(args: argparse.Namespace, findings: Findings) -> JobFile:
    of_a_part = {
        "a command": (args.words, "command"),
        f"--{args.mode}": (args.mode != "plain", "launcher"),
        "--nproc-per-node": (args.nproc_per_node, "nproc_per_node"),
        "--launcher-args": (args.launcher_args, "launcher_args"),
        "--image": (args.image, "image"),
    }
    for option, (is_given, key) in of_a_part.items():
        if is_given:
            hint = f"Each part of the file has its own `{key}`."
            raise InputError(f"--file does not go with {option}", hint=hint)
    return load_job_file(Path(args.file).expanduser(), findings)


def _option(args: argparse.Namespace, name: str, kind: type[V]) -> V | None:
    try:
        return None if vars(args)[name] is None else kind(vars(args)[name])
    except ValueError as error:
        raise InputError(str(error), location=Location("--" + name.replace("_", "-"))) from None

"""Fills in INVENTORY where a command is given inside a project and leaves it out."""

from __future__ import annotations

import argparse
import os
import stat
from pathlib import Path

from jetfleet.errors import Findings, InputError

_FOLDER = "inventories"
_SUFFIXES = (".yaml", ".yml", ".ini", ".json", "")


def fill_in(args: argparse.Namespace, parser: argparse.ArgumentParser) -> None:
    """Set `args.inventory`. argparse has given the words to the required arguments first."""
    if args.inventory is not None:
        if vars(args).get("playbook", "") is not None or not _is_playbook(Path(args.inventory)):
            return
        args.playbook = args.inventory
    folder = _nearest_folder()
    required = [each for each in parser._actions if each.required and not each.option_strings]
    # Or `push inventories/lab.yaml code`, with DEST forgotten, would send the inventory.
    first = Path(vars(args)[required[0].dest]) if required else None
    if first and os.path.isfile(first) and (folder is None or _FOLDER in first.absolute().parts):
        parser.error(f"the following arguments are required: {required[-1].metavar}")
    found = (
        sorted(os.path.relpath(each) for each in folder.iterdir() if _is_inventory_file(each))
        if folder
        else []
    )
    if not found:
        hint = "Name it, or run this inside a project that `jetfleet init` made."
        raise InputError("there is no INVENTORY", hint=hint)
    if len(found) > 1:
        message = f"this project has {len(found)} inventories, so INVENTORY cannot be left out"
        raise InputError(message, evidence="\n".join(found), hint="Name one of them.")
    args.inventory = found[0]


def _nearest_folder() -> Path | None:
    for root in (Path.cwd(), *Path.cwd().parents):
        # Anyone could leave an inventory in a folder such as /tmp.
        is_public = root.stat().st_mode & stat.S_IWOTH and root.stat().st_mode & stat.S_ISVTX
        if not is_public and os.access(root / _FOLDER, os.R_OK) and (root / _FOLDER).is_dir():
            return root / _FOLDER
    return None


def _is_inventory_file(path: Path) -> bool:
    is_hidden = path.name[0] in ".#" or path.name.endswith("~")
    is_inventory = path.suffix in _SUFFIXES and path.name not in ("group_vars", "host_vars")
    return is_inventory and not is_hidden


def _is_playbook(path: Path) -> bool:
    """Tell `apply PLAYBOOK` from `apply INVENTORY`: only a playbook is a YAML list."""
    if path.suffix not in (".yaml", ".yml") or path.parent.name == _FOLDER:
        return False
    from jetfleet.project.yamlfile import load_yaml

    try:
        return isinstance(load_yaml(path, Findings()), list)
    except InputError:
        return path.absolute().parent.name == "playbooks"

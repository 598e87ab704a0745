from __future__ import annotations

import json
from typing import Any

from jetfleet.engine.copying import CopyMode, finished_file, send_file
from jetfleet.engine.host import Host
from jetfleet.node.model import Result, TaskError, task
from jetfleet.node.sync.transfer import copy_on_node
from jetfleet.node.sync.tree import UNSET, Options, for_copy
from jetfleet.node.values import Mode, text_of
from jetfleet.remote.blobs import blob_from_bytes


@task(one_of=("src", "content"))
def copy(
    host: Host,
    *,
    dest: str,
    src: str | None = None,
    content: Any = None,
    remote_src: bool = False,
    mode: CopyMode | None = None,
    directory_mode: Mode | None = None,
    owner: str | None = None,
    group: str | None = None,
    force: bool = True,
    follow: bool = False,
    local_follow: bool | None = None,
    backup: bool = False,
    validate: str | None = None,
) -> Result:
    """Put a file or folder from the controller, or the text `content`, on the node.

    If `src` is a folder and ends in a slash, only its content is copied. With `remote_src`, `src`
    is on the node. A link at `dest` is replaced, unless `follow` says to write to its target.
    """
    if (src is None) == (content is None):
        raise TaskError("copy takes either src or content")
    if not dest or src == "":
        raise TaskError(
            f"`{'src' if dest else 'dest'}` is empty", hint="Is a variable in it empty?"
        )
    preserves = bool(mode and mode.preserves)
    safeguards: dict[str, Any] = {"follow": follow, "backup": backup, "validate": validate}
    placing = {"dest": dest, "directory_mode": directory_mode, "force": force}
    one_file = {"owner": owner, "group": group, **placing, **safeguards}
    if src is None:
        if preserves or remote_src:
            raise TaskError("`content` goes with neither `mode: preserve` nor `remote_src`")
        text = json.dumps(content) if isinstance(content, dict | list) else text_of(content)
        data = blob_from_bytes(text.encode(errors="surrogateescape"))
        return send_file(host, data, mode=mode, **one_file)
    options = Options(
        nested=not src.endswith(("/", "/.")),
        checksum=True,
        only_new=not force,
        follow_links=not remote_src if local_follow is None else local_follow,
        through_links=True,
        keep_modes=preserves,
        keep_times=False,
        file_mode=str(mode) if mode and not preserves else None,
        folder_mode=str(directory_mode) if directory_mode else None,
        owner=owner,
        group=group,
    )
    if remote_src:
        return host.call(copy_on_node, src=src, dest=dest, options=options._asdict(), **safeguards)
    source = host.find_file(src)
    if not source.is_dir():
        bits = mode.for_file(source) if mode else None
        return send_file(host, finished_file(host, source), name=source.name, mode=bits, **one_file)
    from jetfleet.engine import sync

    tree = for_copy(sync.local_tree(source, options))
    # As in Ansible, the top folder keeps its owner and mode if it exists.
    tree.entries[0] = tree.entries[0]._replace(bits=UNSET)
    sync.push(host, tree, dest, validate=validate, backup=backup)
    return {"dest": dest.rstrip("/") + "/", "src": str(source)}

from __future__ import annotations

import os
import posixpath

from jetfleet.engine import sync
from jetfleet.engine.copying import local_destination
from jetfleet.engine.host import Host, NodeError
from jetfleet.node.files import digest_of
from jetfleet.node.model import Result, TaskError, task
from jetfleet.node.sync.confine import is_within

# Ignoring everything spares the listing of a folder, which is refused anyway.
_OPTIONS = sync.Options(ignore=["*"], checksum=True, keep_modes=False, keep_times=False)


@task
def fetch(
    host: Host, *, src: str, dest: str, flat: bool = False, fail_on_missing: bool = True
) -> Result:
    """Copy a file from the node to `dest`/NODE/`src` on the controller, or with `flat` to `dest`.

    A relative `dest` starts in the playbook's folder. The copy's mode gives no more read access
    than the original's.
    """
    try:
        tree = sync.remote_tree(host, src, _OPTIONS)
        if not tree.is_file:
            raise TaskError(f"{src} is a folder", hint="`synchronize` with `mode: pull` takes one.")
    except NodeError as error:
        if fail_on_missing or not error.missing:
            raise
        return {"file": src, "msg": error.problem.message}
    (entry,) = tree.entries
    on_node = posixpath.join(tree.base, entry.path) if src.startswith("~") else src
    path = local_destination(host, dest)
    if not flat:
        folder = os.path.join(path, host.name)
        path = os.path.normpath(f"{folder}/{on_node}")
        # `src` may be built from what a node said.
        if not is_within(os.path.dirname(path), folder):
            raise TaskError(f"refusing '{on_node}', which would be written outside {folder}")
    elif dest.endswith("/"):
        path = os.path.join(path, entry.path)
    if os.path.isdir(path):
        raise TaskError(f"{path} is a folder", hint="End `dest` with a slash to fetch into it.")
    sync.pull(host, tree._replace(entries=[entry._replace(bits=entry.bits & 0o666)]), path)
    result = {"dest": path, "file": on_node}
    if not host.check:
        checksum = digest_of(path, "sha1")
        result.update(checksum=checksum, remote_checksum=checksum, md5sum=digest_of(path, "md5"))
    return result

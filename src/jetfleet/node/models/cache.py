"""A model's folder in the Hugging Face cache, with a receipt of what jetfleet put there.

blobs/HASH               the content
snapshots/COMMIT/FILE    a link to it
refs/REVISION            the commit that a branch or tag stands for
"""

import os
from pathlib import Path
from typing import Any, Dict, List, Mapping, Optional

from jetfleet.node import files
from jetfleet.node.lib import environment
from jetfleet.node.lib.stored import StoredFormat
from jetfleet.node.runtime import Node

RECEIPT = "jetfleet.json"
_FORMAT = StoredFormat("the receipt of a model", 1)
# The inventories that ask for HF_HUB_OFFLINE, since several may share the Python that has it.
OFFLINE_FILE = ".config/jetfleet/hf-offline.json"
# The first of these variables that is set says where the cache is.
PLACES = (
    ("HF_HUB_CACHE", ""),
    ("HUGGINGFACE_HUB_CACHE", ""),
    ("HF_HOME", "hub"),
    ("XDG_CACHE_HOME", "huggingface/hub"),
)


def find_cache(node: Node, job_env: Mapping[str, str]) -> Path:
    """Return the cache that a job will read."""
    listing = node.run(environment.provisioned(["env", "-0"]), timeout=30).stdout
    variables = {**dict(each.partition("=")[::2] for each in listing.split("\0")), **job_env}
    for name, rest in PLACES:
        if variables.get(name):
            return Path.home() / node.expand(variables[name]) / rest
    return Path.home() / ".cache/huggingface/hub"


class ModelFolder:
    """One model in the Hugging Face cache.

    `snapshots` has the `sizes` of each commit's files, the `patterns` that chose them, and
    whether the hub `listed` them. If not, they are only those that the controller had.

    `uses` has the commit of each revision, for each inventory. `created` lists the paths that
    were not there before, which are all that jetfleet may delete.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = path.name.partition("--")[2].replace("--", "/")
        receipt = _FORMAT.read(path / RECEIPT) or {}
        self.snapshots: Dict[str, Dict[str, Any]] = receipt.get("snapshots", {})
        self.uses: Dict[str, Dict[str, str]] = receipt.get("uses", {})
        self.created: List[str] = receipt.get("created", [])

    @classmethod
    def of(cls, cache: Path, name: str) -> "ModelFolder":
        return cls(cache / "--".join(["models", *name.split("/")]))

    def save(self) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        values = {"snapshots": self.snapshots, "uses": self.uses, "created": self.created}
        _FORMAT.write(self.path / RECEIPT, values, mode=0o644)

    def ref(self, revision: str) -> Optional[str]:
        return files.read(self.path / "refs" / revision)

    def refs(self) -> Dict[str, Optional[str]]:
        revisions = {revision for each in self.uses.values() for revision in each}
        return {revision: self.ref(revision) for revision in revisions}

    def faulty_file(self, commit: str) -> Optional[str]:
        """Return a file of the snapshot that is missing or has the wrong size."""
        for name, size in sorted(self.snapshots[commit]["sizes"].items()):
            path = self.path / "snapshots" / commit / name
            if not path.is_file() or os.path.getsize(str(path)) != size:
                return str(name)
        return None

"""The `slurp` task."""

import base64
from pathlib import Path

from jetfleet.node.model import Result, TaskError, task
from jetfleet.node.runtime import Node
from jetfleet.node.values import format_size

_LARGEST = 32 << 20


@task(aliases={"path": "src"})
def slurp(node: Node, *, src: Path) -> Result:
    """Return a file of the node as `content`, in base64. The filter `b64decode` gives its text."""
    with src.open("rb") as file:
        data = file.read(_LARGEST + 1)
    if len(data) > _LARGEST:
        raise TaskError(
            "{} is larger than {}".format(src, format_size(_LARGEST)),
            hint="`fetch` brings a file of any size to the controller.",
        )
    return {"content": base64.b64encode(data).decode(), "encoding": "base64", "source": str(src)}

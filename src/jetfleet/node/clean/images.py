"""Removes the container images that jetfleet has brought."""

from typing import Any, Mapping

from jetfleet.node.clean.removal import Remover
from jetfleet.node.containers import docker, record
from jetfleet.node.model import Change, Plan, task
from jetfleet.node.runtime import Node
from jetfleet.node.values import format_size


@task
def remove_images(node: Node, *, everything: bool) -> Plan:
    """Remove those that a newer image has replaced, or all that the user has not named anew."""
    remover, brought = Remover(node), record.read()
    if not brought:
        return remover.result
    try:
        present = docker.inspect(node, sorted(brought))
    except docker.UnavailableError as error:
        return {"kept": ["the images: " + error.message]}
    for image in present:
        name = brought[image["Id"]]
        ours = [each["Id"] for each in docker.inspect(node, [docker.local_tag(name)])]
        tags = len(image.get("RepoTags") or ())
        if not tags or (everything and tags == 1 and ours == [image["Id"]]):
            yield _removing(node, remover, name if tags else "an earlier " + name, image)

    def forget() -> None:
        left = docker.inspect(node, sorted(brought))
        record.write({} if everything else {each["Id"]: brought[each["Id"]] for each in left})

    yield Change("update the list", forget, once=True, quiet=True)
    return remover.result


def _removing(node: Node, remover: Remover, name: str, image: Mapping[str, Any]) -> Change:
    def remove() -> None:
        # Docker refuses if a container or another image needs it.
        ended = docker.call(node, "image", "rm", "--", image["Id"], check=False)
        if ended.rc:
            remover.freed -= image["Size"]
            remover.kept.append("{}: {}".format(name, ended.last_lines))
            change.quiet = True

    remover.freed += image["Size"]
    summary = "remove {} ({}, with the layers that it shares)".format(
        name, format_size(image["Size"])
    )
    change = Change(summary, remove, once=True)
    return change

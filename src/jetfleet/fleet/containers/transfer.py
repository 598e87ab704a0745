"""Gets one image to one node, from a peer or an archive, without the layers that the node has."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path

from jetfleet.engine.host import Host, NodeError
from jetfleet.engine.replies import entry, having
from jetfleet.errors import JetfleetError
from jetfleet.fleet.artifacts.cache import Cache
from jetfleet.fleet.containers.archive import Archive
from jetfleet.fleet.containers.image import Image
from jetfleet.node.cluster.peer_command import PeerError
from jetfleet.node.containers import images
from jetfleet.node.values import format_size
from jetfleet.remote.blobs import LocalBlob, blob_from_file
from jetfleet.remote.messages import Request

# Loads the image without that many layers. Returns its id on the node, and the bytes that it took.
_Load = Callable[[int], tuple[str, int]]


def from_peer(host: Host, source: Host, name: str, image: Image) -> None:
    """Copy the image that `source` has: directly, or through the controller if it must be."""

    def load(held: int) -> tuple[str, int]:
        try:
            reply = host.ask(
                images.load_from_peer,
                having(id=str, size=int),
                peer=source.name,
                image_id=image.id,
                size=image.size,
                held=held,
            )
            return reply["id"], reply["size"]
        except NodeError as error:
            if error.problem.code != PeerError.code:
                raise
            host.note(f"the image goes through the controller: {error.problem.message}")
        with Cache().scratch() as folder:
            path = folder / "image.tar"
            size = _download(host, source, image, held, path)
            return _upload(host, blob_from_file(path), size)

    _receive(host, name, image, load)


def from_archive(host: Host, name: str, archive: Archive) -> None:
    _receive(host, name, archive.image, partial(_load_archive, host, archive))


def _receive(host: Host, name: str, image: Image, load: _Load) -> None:
    held = host.ask(images.count_layers, entry("held", int), wanted=image.layers)
    try:
        loaded_id, size = load(held)
    except NodeError as error:
        # containerd's image store can want a layer that it has in another compression.
        if not held or error.problem.code != images.NOT_LOADED:
            raise
        held = 0
        loaded_id, size = load(held)
    loaded = host.ask(images.inspect_image, Image.parse, name=loaded_id)
    if not image.is_same(loaded):
        raise JetfleetError(f"the image {loaded.short_id} arrived in place of {image.short_id}")
    host.call(images.tag_image, image_id=loaded.id, name=name)
    if held:
        host.note(f"{held} of its {len(image.layers)} layers were there; sent {format_size(size)}")


def _load_archive(host: Host, archive: Archive, held: int) -> tuple[str, int]:
    if archive.is_alone and not held:
        return _upload(host, archive.file.blob, archive.image.size)
    host.progress(f"taking what the node lacks out of {archive.file.path.name}")
    with Cache().scratch() as folder:
        path = folder / "image.tar"
        with path.open("wb") as file:
            size = archive.write_part(file, held)
        return _upload(host, blob_from_file(path), size)


def _upload(host: Host, archive: LocalBlob, size: int) -> tuple[str, int]:
    return host.ask(images.load_archive, entry("id", str), archive=archive, size=size), size


def _download(host: Host, source: Host, image: Image, held: int, path: Path) -> int:
    """Save the source's image in a file, and return the file's size."""
    has_started = False
    with path.open("wb") as file:

        def write(stream: str, data: bytes) -> None:
            nonlocal has_started
            if stream == "stdout":
                if not has_started:
                    _, newline, data = data.partition(b"\n")
                    has_started = bool(newline)
                file.write(data)
                host.progress(f"fetching the image from {source.name}", file.tell(), image.size)

        arguments = {"image_id": image.id, "size": image.size, "held": held}
        try:
            source.send(Request(images.send_image, arguments, on_output=write))
        except JetfleetError as error:
            # Not as it is, or this node would be the one that counts as unreachable.
            raise JetfleetError(
                f"could not get the image from {source.name}: {error.problem.message}",
                evidence=error.problem.evidence,
            ) from None
        return file.tell()

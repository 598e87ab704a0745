"""The task `image_install`."""

from __future__ import annotations

from jetfleet.engine.host import Host, together
from jetfleet.errors import JetfleetError
from jetfleet.fleet.containers.provide import provide_image, read_archive
from jetfleet.fleet.containers.settings import ImageSettings
from jetfleet.node.model import Result, task


@task
@together
def image_install(host: Host, *, settings: ImageSettings) -> Result:
    """Give every node the same container `image`, and return its `id`.

    The image comes from `archive`, or else from the node that has the newest one, or else from a
    single pull. The nodes then pass it on to each other.
    """
    if not settings.image:
        raise JetfleetError("no image is named", hint="Set `torch_image`.")
    image = provide_image(host, settings.image, settings, read_archive(host, settings))
    return {"id": image and image.id}

"""The `apt_check` task."""

from __future__ import annotations

from jetfleet.engine.host import Host
from jetfleet.engine.replies import entry
from jetfleet.fleet.artifacts.apt.sources import ALLOW_IT, AptSettings, refused
from jetfleet.node.apt.tasks import read_sources
from jetfleet.node.model import Result, task


@task
def apt_check(host: Host, *, settings: AptSettings) -> Result:
    """Warn about the node's package sources that `apt_through_controller` would refuse.

    It changes nothing, and returns those sources as `refused`.
    """
    urls = host.as_login.ask(read_sources, entry("urls", list[str]))
    others = refused(urls, settings.allowed_sources)
    if others:
        host.warn(f"the controller does not fetch from {', '.join(others)}", ALLOW_IT)
    origin = "the controller's cache" if settings.offline else "the controller"
    host.note(f"apt gets {len(urls) - len(others)} of its {len(urls)} sources from {origin}")
    return {"refused": others}

from __future__ import annotations

from jetfleet.engine.host import Control, Host
from jetfleet.node.model import task


@task(free_form="action")
def meta(host: Host, *, action: Control) -> None:
    """Run the notified handlers now, log in again (as after a group change), or end the play."""
    host.outcome.control = action
    if action is Control.RESET_CONNECTION:
        host.connect().close()

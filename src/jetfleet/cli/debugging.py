"""The option `--debug` of `jetfleet run`."""

from __future__ import annotations

import argparse
import json

from jetfleet.cli.job_session import JobSession
from jetfleet.engine.runner import HostRunner
from jetfleet.errors import InputError, JetfleetError
from jetfleet.events import Warned
from jetfleet.fleet.launch import debugging
from jetfleet.fleet.launch.placement import Placement
from jetfleet.fleet.launch.request import JobRequest
from jetfleet.report.text import Span

# The tunnel needs this process, a held rank prints nothing, and ranks count within a part.
_EXCLUDED_OPTIONS = ("detach", "stall_timeout", "file")


def debugging_variables(
    args: argparse.Namespace,
    session: JobSession,
    runner: HostRunner,
    request: JobRequest,
    placement: Placement,
) -> dict[str, str]:
    """Open the tunnel for `--debug`, and return the job's variables."""
    if args.debug is None:
        return {}
    for option in filter(vars(args).get, _EXCLUDED_OPTIONS):
        raise InputError(f"--debug does not go with --{option.replace('_', '-')}")

    def warn(error: JetfleetError) -> None:
        session.events.emit(Warned(error.problem))

    tunnel = session.enter_context(debugging.open_tunnel())
    session.callback(tunnel.drain)
    slots = {host: share.slots for host, share in placement[request.parts[0].name].items()}
    debuggee = debugging.prepare(runner, tunnel, args.debug, slots, warn)
    lead = f"Rank {debuggee.rank} on {debuggee.host} will wait for a debugger at "
    advice = '. For VS Code, add this to "configurations" in .vscode/launch.json:'
    entry = json.dumps(debuggee.editor_entry(request.push))
    address = Span(f"localhost:{debuggee.local_port}", "bold")
    session.say([[Span(lead), address, Span(advice)], [Span(f"  {entry}", "cyan")]])
    return debuggee.variables

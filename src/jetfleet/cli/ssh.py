"""`jetfleet ssh`"""

from __future__ import annotations

import argparse
import contextlib
import shlex
import threading
from functools import partial

from jetfleet.cli.session import Session
from jetfleet.engine.runner import HostRunner
from jetfleet.errors import ExitCode, InputError, JetfleetError, suggest
from jetfleet.report.problems import warning_lines
from jetfleet.report.text import Span, fold
from jetfleet.transport.tunnel import Tunnel


def run(args: argparse.Namespace) -> int:
    if args.json:
        raise InputError("ssh has no JSON output", hint="In a script, use `jetfleet exec --json`.")
    with Session(args) as session:
        runner = HostRunner(session.open_run())
        if args.node not in runner.names:
            hint = suggest(args.node, runner.names, f"The nodes are {fold(runner.names)}.")
            raise InputError(f"there is no node '{args.node}'", hint=hint)
        session.show_warnings()
        target = runner.run.settings([args.node])[args.node].target
        connect = partial(runner.run.pool.connector.connect, target)

        def warn(error: JetfleetError) -> None:
            session.stderr.write(warning_lines(error.problem))

        tunnels = [session.enter_context(Tunnel(each.local_port)) for each in args.forwards]
        for each, tunnel in zip(args.forwards, tunnels, strict=True):
            tunnel.serve(connect, (each.host, each.port), warn)
            where = args.node if each.host == "localhost" else f"{each.host}, through {args.node}"
            address = Span(f"localhost:{tunnel.port}", "bold")
            session.stderr.write([[address, Span(f" leads to port {each.port} of {where}.")]])
        if args.forwards and not args.words:
            session.stderr.write([[Span("Press Ctrl-C to end it.", "dim")]])
            with contextlib.suppress(KeyboardInterrupt):
                threading.Event().wait()
            return ExitCode.INTERRUPTED
        line = args.words[0] if len(args.words) == 1 else shlex.join(args.words)
        exit_code = connect().interact(line or None)
        for tunnel in tunnels:
            tunnel.drain()
        return exit_code

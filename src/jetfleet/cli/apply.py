"""`jetfleet apply`"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path

from jetfleet.cli.session import Session
from jetfleet.engine.flush import flush_nodes
from jetfleet.engine.play import run_plays, selected_steps
from jetfleet.engine.precheck import precheck
from jetfleet.engine.run import Run
from jetfleet.project.layout import Project, is_bundled
from jetfleet.project.model import Play
from jetfleet.project.playbook import load_playbook
from jetfleet.project.tags import TagSelection
from jetfleet.report.text import Span, count


def run(args: argparse.Namespace) -> int:
    with Session(args) as session:
        project = Project.holding(session.inventory.path)
        path = Path(args.playbook) if args.playbook else project.default_playbook()
        plays = load_playbook(path, project, session.findings, session.config)
        only = [*session.config.words("run"), *args.tags]
        skip = [*session.config.words("skip"), *args.skip_tags]
        if not is_bundled(plays[0].folder):
            session.inventory.read_variable_folders(plays[0].folder, session.findings)
        selection = TagSelection.of(plays, _split(only), _split(skip))
        fleet = session.open_run(
            lock=not args.check, spare_jobs=True, force=args.force, selection=selection
        )
        precheck(fleet, plays, needs_hosts=not (args.syntax_check or args.list_tasks))
        if args.syntax_check or args.list_tasks:
            return _describe(session, fleet, plays, with_tasks=args.list_tasks)

        def work() -> None:
            run_plays(fleet, plays)
            if session.recap.has_changes:
                flush_nodes(fleet)

        session.work_in_tasks(work)
        session.write_recap()
        if session.log:
            session.stdout.write([[Span(f"Log: {session.log.path}", "dim")]])
        # Last, so that exit code 0 is not taken for a working cluster.
        session.write(session.recap.untested_lines())
        return session.finish(lambda: {"check": args.check, **session.recap.document()})


def _split(options: Sequence[str]) -> tuple[str, ...]:
    return tuple(tag.strip() for option in options for tag in option.split(",") if tag.strip())


def _describe(session: Session, fleet: Run, plays: Sequence[Play], *, with_tasks: bool) -> int:
    session.show_warnings()
    tasks = []
    for play in plays:
        steps = selected_steps(fleet, play.steps)
        role_tags = fleet.options.selection.role_tags
        named = [(f"{s.prefix}{s.name}", sorted(s.context.tags | role_tags(s))) for s in steps]
        tasks += [{"play": play.name, "name": name, "tags": tags} for name, tags in named]
        if with_tasks:
            session.write([[Span(play.name, "bold")]])
            session.write(
                [Span(f"  {name}"), Span(f"  {', '.join(tags)}", "dim")] for name, tags in named
            )
    if not with_tasks:
        found = f"{count(len(fleet.nodes), 'node')} and {count(len(tasks), 'task')}"
        session.write([[Span(f"No errors in {found}.", "green")]])
    return session.finish(lambda: {"tasks": tasks})

"""`jetfleet verify`"""

from __future__ import annotations

import argparse
import shutil

from jetfleet.cli.session import Session
from jetfleet.fleet.common.output_file import refuse_same_file, require_writable, write_file
from jetfleet.fleet.verify.run import verify
from jetfleet.report.verify import checks_document, report_lines


def run(args: argparse.Namespace) -> int:
    if args.junit:
        refuse_same_file(save=args.save, junit=args.junit)
        require_writable(args.junit, "a JUnit report", r"\s*(<\?xml[^>]*>\s*)?<testsuite")
    with Session(args) as session:
        fleet = session.open_run()
        choices = {
            name: vars(args)[name] for name in ("quick", "strict", "only", "save", "against")
        }
        report = session.work(lambda: verify(fleet, **choices), session.stdout.follow)
        if report is None:
            raise KeyboardInterrupt
        width = shutil.get_terminal_size((120, 0)).columns
        session.write(report_lines(report, width, verbose=args.verbose > 0))
        if args.junit:
            from jetfleet.report.junit import junit_document

            write_file(args.junit, junit_document(report))
        fields = {"checks": checks_document(report), "measurements": report.measurements}
        return session.finish(lambda: fields, report.exit_code)

"""Wires one command to its inventory, its screens, its log and its connections."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from jetfleet.cli.failures import document_text, print_document
from jetfleet.cli.script import Script
from jetfleet.engine.host import Host
from jetfleet.engine.options import Options
from jetfleet.engine.run import Run
from jetfleet.engine.unread import check_variables, warn_of_overruled_user
from jetfleet.errors import ExitCode, InputError, Location, Problem
from jetfleet.events import Event, EventBus, Warned
from jetfleet.project.ansible_config import AnsibleConfig
from jetfleet.project.inventory import Inventory
from jetfleet.project.inventory_file import load_inventory
from jetfleet.project.keyvalue import parse_extra_vars
from jetfleet.project.layout import Project
from jetfleet.project.vault import PasswordSource, Vault, VaultFindings
from jetfleet.project.vault_password import default_passwords, password_file
from jetfleet.remote.messages import Download, Request
from jetfleet.report.log import RunLog
from jetfleet.report.problems import warning_lines
from jetfleet.report.prompt import TerminalPrompter
from jetfleet.report.recap import Recap
from jetfleet.report.screen import Screen, open_screen
from jetfleet.report.text import Line
from jetfleet.report.transcript import Transcript

_PASSWORD_HINT = "In a script, set ansible_password or ansible_become_password with -e @FILE."
# A mistyped variable must not keep anyone from looking at the fleet, or from stopping a job.
_HARMLESS_COMMANDS = ("facts", "inventory", "jobs", "logs", "stacks", "stop", "top")
# The fields of `Options` that only some commands have a flag for.
_SWITCHES = ("check", "diff", "assume_yes", "relay")

T = TypeVar("T")


class Session(contextlib.ExitStack):
    def __init__(self, args: argparse.Namespace) -> None:
        super().__init__()
        self._args = args
        self.events = EventBus()
        self.recap = Recap()
        self.log: RunLog | None = None
        self.interrupted = False
        self._script: Script | None = getattr(args, "script", None)
        self.stderr = open_screen(self._script.stream if self._script else sys.stderr)
        # Under --json, stdout holds the document and nothing else.
        self.stdout = self.stderr if args.json else open_screen(sys.stdout)
        self._prompter = self._script or TerminalPrompter([self.stdout, self.stderr])
        playbook = getattr(args, "playbook", None)
        self.config = AnsibleConfig.find(Path(args.inventory), Path(playbook) if playbook else None)
        self.vault = Vault(self._vault_passwords())
        self.findings = VaultFindings(self.vault)
        if self._script:
            self._script.warnings = self.findings.warnings
            self.events.subscribe(self._script.keep_output)
        self.inventory = self._load_inventory()
        self._extra_vars = tuple(parse_extra_vars(text, self.findings) for text in args.extra_vars)
        self._extra_vars += (self._script.extra_vars,) if self._script else ()
        self.events.subscribe(self.recap)
        self.callback(self.stdout.close)

    def open_run(self, *, lock: bool = False, **options: Any) -> Run:
        """Return the run, with the options of the command line and those given here."""
        args = self._args
        options |= {name: vars(args)[name] for name in _SWITCHES if name in args}
        if args.private_key and not Path(args.private_key).expanduser().is_file():
            raise InputError(
                f"there is no file {args.private_key}", location=Location("--private-key")
            )
        chosen = Options(
            limit=args.limit,
            extra_vars=self._extra_vars,
            user=args.user or self.config.text("remote_user"),
            private_key=args.private_key or self.config.path("private_key_file"),
            password=self._ask("SSH password", "-k") if args.ask_pass else None,
            become_password=self._ask("sudo password", "-K") if args.ask_become_pass else None,
            accept_new=args.accept_new,
            forks=args.forks,
            verbosity=args.verbose,
            **options,
        )
        run = Run(
            self.inventory,
            chosen,
            self.events,
            self._prompter,
            self.findings,
            lock=lock,
            apt_downloads=_apt_downloads,
        )
        if self._args.command != "apply":
            # `apply` does so once it knows the variables of the playbook's own roles.
            check_variables(run, refuse=self._args.command not in _HARMLESS_COMMANDS)
        if args.user:
            warn_of_overruled_user(run)
        return self.enter_context(run)

    def show_warnings(self) -> None:
        for problem in self.findings.warnings:
            warned = Warned(problem)
            self.stderr.write(warning_lines(problem))
            # Not to every listener: the command's own view would show it again.
            self.recap(warned)
            if self.log:
                self.log(warned)

    def work(self, action: Callable[[], T], *views: Callable[[Event], None]) -> T | None:
        """Do the command's work on the nodes with a log, and let `views` show its events.

        Return the action's result, or None if Ctrl-C ended it. That also sets `interrupted`.
        """
        try:
            self.log = RunLog(self._args.command)
            self.events.subscribe(self.log)
        except OSError as error:
            hint = "Set JETFLEET_STATE_DIR to a folder that you can write to."
            self.findings.warn(Problem(f"this run has no log: {error}", hint))
        self.show_warnings()
        for view in views:
            self.events.subscribe(view)
        try:
            return action()
        except KeyboardInterrupt:
            self.interrupted = True
            return None
        finally:
            self._prompter.close()
            self.stdout.close()

    def work_in_tasks(self, action: Callable[[], T], *, verbose: bool = False) -> T | None:
        """Call `work`, and show each task with its changes as `apply` does."""
        verbose = verbose or self._args.verbose > 0
        return self.work(action, self.stdout.follow, Transcript(self.stdout.write, verbose=verbose))

    def write(self, lines: Iterable[Line], screen: Screen | None = None) -> None:
        """Show lines on `screen` or stdout, and add them to the log."""
        kept = list(lines)
        (screen or self.stdout).write(kept)
        if self.log:
            self.log.write(kept)

    def write_recap(self) -> None:
        self.write(self.recap.lines(check=self._args.check, interrupted=self.interrupted))

    def finish(self, fields: Callable[[], dict[str, Any]], exit_code: int | None = None) -> int:
        """Return `exit_code`, or else the recap's. Under --json, first print these fields."""
        if exit_code is None:
            exit_code = ExitCode.INTERRUPTED if self.interrupted else self.recap.exit_code
        broken = self.stdout.broken
        if exit_code == ExitCode.OK and broken and not isinstance(broken, BrokenPipeError):
            exit_code = ExitCode.FAILED
        if self._args.json:
            document = {**fields(), "log": str(self.log.path) if self.log else None}
            if self._script:
                self._script.document = json.loads(document_text(exit_code, document))
            else:
                print_document(exit_code, document)
        return exit_code

    def _load_inventory(self) -> Inventory:
        inventory = load_inventory(Path(self._args.inventory), self.findings)
        inventory.configure(self.config)
        if not getattr(self._args, "playbook", None):
            # So that every command sees the variables that a plain `apply` does.
            named = getattr(self._args, "playbook_dir", None)
            folder = named or Project.holding(inventory.path).default_playbook_dir()
            inventory.read_variable_folders(folder, self.findings)
            self.findings.raise_errors()
        return inventory

    @property
    def vault_password_files(self) -> list[str]:
        return [
            *self._args.vault_password_file,
            *map(str, self.config.paths("vault_password_file")),
        ]

    def _vault_passwords(self) -> list[PasswordSource]:
        option = "--vault-password-file"
        sources = [password_file(name, option) for name in self._args.vault_password_file]
        if self._args.ask_vault_pass:
            hint = f"In a script, use {option} FILE."
            typed = os.fsencode(self._ask("Vault password", "--ask-vault-pass", hint).strip())
            sources.append(lambda: [typed])
        return sources or default_passwords(self.config.path("vault_password_file"))

    def _ask(self, question: str, option: str, hint: str = _PASSWORD_HINT) -> str:
        answer = self._prompter.secret(question)
        if answer is None:
            raise InputError(f"{option} needs a terminal to ask on", hint=hint)
        return answer


def _apt_downloads(host: Host, request: Request) -> Download:
    from jetfleet.fleet.artifacts.apt.downloads import AptDownloads

    return AptDownloads(host, request)

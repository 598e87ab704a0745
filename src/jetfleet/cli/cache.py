"""`jetfleet cache`"""

from __future__ import annotations

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from jetfleet.cli.failures import print_document
from jetfleet.cli.options.controller import STALE_DAYS
from jetfleet.errors import InputError, InputErrors, JetfleetError
from jetfleet.fleet.artifacts import cache_admin
from jetfleet.fleet.artifacts.cache import Cache, disk_errors_explained
from jetfleet.fleet.artifacts.cache_admin import Entry
from jetfleet.fleet.artifacts.fetcher import Fetcher
from jetfleet.fleet.artifacts.source import Source
from jetfleet.fleet.pytorch.catalogue import with_known_details
from jetfleet.report.cache import entry_document, entry_lines, total
from jetfleet.report.screen import open_screen
from jetfleet.report.text import Span, printable


def run(args: argparse.Namespace) -> int:
    try:
        with disk_errors_explained():
            cache = Cache()
            entries, verdict = {"list": _list, "add": _add, "prune": _prune}[args.action](
                cache, args
            )
    except JetfleetError as error:
        # Exit code 2 would mean that a node failed.
        raise error if isinstance(error, InputError) else InputErrors(error.problems) from None
    if args.json:
        files = [entry_document(each) for each in entries]
        check = {"check": args.check} if args.action == "prune" else {}
        print_document(0, {"folder": cache.root, **check, "files": files})
    else:
        open_screen(sys.stdout).write([*entry_lines(entries), [Span(verdict, "bold")]])
    return 0


def _list(cache: Cache, _: argparse.Namespace) -> tuple[list[Entry], str]:
    entries = cache_admin.entries(cache)
    return entries, f"{total(entries) if entries else 'Nothing'} in {cache.root}"


def _add(cache: Cache, args: argparse.Namespace) -> tuple[list[Entry], str]:
    sources = [source for text in args.sources for source in _sources_in(text)]
    for option, value in (("--name", args.name), ("--for", args.address)):
        if value is not None and len(sources) > 1:
            raise InputError(f"{option} is for one file, and there are {len(sources)}")
    if args.name is not None:
        if args.name in ("", ".", "..") or "/" in args.name or not args.name.isprintable():
            raise InputError(f"--name {args.name!r} is not the name of a file")
        sources = [replace(sources[0], name=args.name)]
    fetcher = Fetcher(_Shell(), cache=cache)
    if args.address is None:
        paths = {each.path for each in cache_admin.add(fetcher, sources)}
    elif args.name is None and args.address.startswith(("http://", "https://")):
        paths = {cache_admin.add_for(fetcher, sources[0], _sources_in(args.address)[0]).path}
    else:
        raise InputError("--for takes an http or https URL, and no --name")
    entries = [each for each in cache_admin.entries(cache) if each.path in paths]
    return entries, f"Added {total(entries)}."


def _prune(cache: Cache, args: argparse.Namespace) -> tuple[list[Entry], str]:
    if bool(args.names) + args.all + (args.older_than is not None) > 1:
        raise InputError("give only one of NAME, --older-than and --all")
    days = STALE_DAYS if args.older_than is None else args.older_than
    if args.names:
        chosen = cache_admin.called(cache, args.names)
    else:
        chosen = cache_admin.entries(cache) if args.all else cache_admin.stale(cache, days)
    if args.check:
        return chosen, f"Dry run: would remove {total(chosen)}."
    gone = cache_admin.remove(cache, chosen)
    cache_admin.forget_hashes(cache, args.names)
    if gone or args.names or args.all:
        busy = [each for each in chosen if each not in gone]
        kept = f" Kept {total(busy)}, in use by a running command." if busy else ""
        return gone, f"Removed {total(gone)}.{kept}"
    return [], f"No download has gone unused for {days} days. Builds go only by name or with --all."


def _sources_in(text: str) -> list[Source]:
    if text and "://" not in text and Path(text).is_dir():
        files = [path for path in sorted(Path(text).glob("[!.]*")) if path.is_file()]
        if not files:
            raise InputError(f"the folder {text} holds no files")
        return [Source(str(path), path.name) for path in files]
    try:
        source = Source.parse(text)
    except ValueError as error:
        raise InputError(str(error), hint="Give a file, a folder, or an http(s) URL.") from None
    if not source.is_url and not Path(source.location).is_file():
        raise InputError(f"there is no file {source}")
    return [with_known_details(source)]


class _Shell:
    """Asks for files as a node's task would."""

    def find_file(self, name: str) -> Path:
        return Path(name)

    def progress(self, text: str, done: int = 0, total: int = 0) -> None:
        if not done:
            print(printable(text), file=sys.stderr)

    def raise_if_interrupted(self) -> None:
        """Ctrl-C raises by itself in the main thread."""

"""Building blocks for Debian packages. With nothing to do, `install` and `remove` start nothing.

No function here upgrades or removes an `nvidia-l4t-*` package that its caller did not name.
"""

import os
from fnmatch import fnmatchcase
from typing import Dict, Iterable, Iterator, List, Sequence, Union

from jetfleet.node.apt import failures
from jetfleet.node.apt.apt_get import AptGet
from jetfleet.node.apt.dpkg import Database, Requirement
from jetfleet.node.apt.simulation import L4T_PREFIX, Step
from jetfleet.node.lib import scratch
from jetfleet.node.model import Change, Diff, MissingError, TaskError
from jetfleet.node.runtime import Word, shell_line

Names = Iterable[Union[str, Requirement]]


def installed_versions(names: Names) -> Dict[str, str]:
    """Return the version of each name that is installed, itself or through Provides."""
    database = Database()
    found = {str(wanted): database.version_of(wanted) for wanted in _parse(names)}
    return {name: version for name, version in found.items() if version is not None}


def install(apt: AptGet, names: Names) -> Iterator[Change]:
    """Yield the change that installs packages. A name may be `name=version` or `name>=version`."""
    wanted = _parse(names)
    if not wanted:
        return
    named = _named(wanted)
    database = Database()
    missing = [each for each in _expand(apt, wanted) if database.version_of(each) is None]
    if not missing:
        return
    words = ["install", *(each.for_apt for each in missing)]

    def refuse_too_old(steps: List[Step]) -> None:
        outcome = {package.name: package.version for package in database.packages if package.usable}
        outcome.update((step.name, step.new) for step in steps if step.new)
        bounded = [each for each in missing if each.operator == ">=" and each.name in outcome]
        too_old = [str(each) for each in bounded if not each.accepts(outcome[each.name])]
        if too_old:
            raise failures.not_offered(too_old)

    yield Change(
        "install " + _listed([str(each) for each in missing]),
        lambda: apt.commit(words, named, review=refuse_too_old),
        by_hand="apt-get update && " + shell_line(["apt-get", *words]),
    )


def install_file(apt: AptGet, path: Word) -> Iterator[Change]:
    """Yield the change that installs a .deb file on the node, with its dependencies."""
    path = os.path.abspath(path)
    if not os.path.isfile(path):
        raise MissingError("{} does not exist on the node".format(path))
    identity = "--showformat=${Package}:${Architecture}=${Version}"
    package = _parse([apt.node.run(["dpkg-deb", "--show", identity, path]).stdout])[0]
    if any(each.usable for each in Database().matching(package)):
        return

    def apply() -> None:
        # apt-get knows a file from a package's name only by its ending.
        with scratch.folder("deb") as folder:
            os.chmod(folder, 0o755)
            link = os.path.join(folder, package.name + ".deb")
            os.symlink(path, link)
            apt.commit(["install", link], [package.name])

    yield Change(
        "install {} {}".format(package.name, package.version),
        apply,
        by_hand=shell_line(["apt-get", "install", path]),
    )


def remove(apt: AptGet, names: Names, *, purge: bool) -> Iterator[Change]:
    """Yield the change that removes packages. `purge` also removes their configuration."""
    wanted = _parse(names)
    database = Database()
    found = [package for each in wanted for package in database.matching(each)]
    present = sorted({database.name_for_apt(p) for p in found if purge or p.has_files})
    if present:
        words = ["purge" if purge else "remove", *present]
        yield Change(
            "{} {}".format(words[0], _listed(present)),
            lambda: apt.commit(words, _named(wanted), downloads=False),
            by_hand=shell_line(["apt-get", *words]),
        )


def update(apt: AptGet, names: Names) -> Iterator[Change]:
    """Yield the change that upgrades those of the packages that are installed."""
    wanted = _parse(names)
    database = Database()
    found = [p for each in wanted if each.operator != "=" for p in database.matching(each)]
    present = sorted({database.name_for_apt(package) for package in found if package.usable})
    if present:
        words = ["install", "--only-upgrade", *present]
        yield from _as_simulated(apt, "upgrade", words, _named(wanted))


def upgrade(apt: AptGet, *, full: bool) -> Iterator[Change]:
    """Yield the change that upgrades all packages. A `full` upgrade may remove some."""
    words = ["dist-upgrade"] if full else ["upgrade", "--with-new-pkgs"]
    yield from _as_simulated(apt, "upgrade", words)


def remove_unused(apt: AptGet, *, purge: bool, keep: Names) -> Iterator[Change]:
    """Yield the change that removes dependencies which are no longer needed."""
    database = Database()
    kept = [package.name for each in _parse(keep) for package in database.matching(each)]
    words = ["autoremove", *(["--purge"] if purge else [])]
    words += ["-oAPT::NeverAutoRemove::=^{}$".format(name.replace("+", "[+]")) for name in kept]
    yield from _as_simulated(apt, "remove", words)


def _as_simulated(
    apt: AptGet, verb: str, words: List[str], named: Sequence[str] = ()
) -> Iterator[Change]:
    """Yield a change if apt's simulation of the command shows something to do."""
    _, steps, held_back = apt.preview(words, named)
    if held_back:
        apt.node.warn(
            "held back {}: L4T packages change only when a task names them".format(
                _listed(held_back)
            )
        )
    if not steps:
        return
    before = "".join("{} {}\n".format(step.name, step.old) for step in sorted(steps) if step.old)
    after = "".join("{} {}\n".format(step.name, step.new) for step in sorted(steps) if step.new)
    # By hand there is no guard, so the line names what may change.
    exactly = [step.name + ("=" + step.new if step.new else "-") for step in steps]
    yield Change(
        "{} {}".format(verb, _listed(sorted(step.name for step in steps))),
        lambda: apt.commit(words, named, downloads=any(step.new for step in steps)),
        diff=Diff("packages", before, after),
        by_hand=shell_line(["apt-get", "install", *exactly]),
    )


def _parse(names: Names) -> List[Requirement]:
    try:
        return [Requirement(name) for name in dict.fromkeys(map(str, names))]
    except ValueError as error:
        raise TaskError(str(error)) from None


def _named(wanted: Sequence[Requirement]) -> List[str]:
    """Return the L4T packages that were asked for. `nvidia-l4t-*` names all; `nvidia-*` none."""
    return [each.name for each in wanted if each.name.startswith(L4T_PREFIX)]


def _expand(apt: AptGet, wanted: Sequence[Requirement]) -> Iterator[Requirement]:
    """Replace each wildcard by the matching packages in apt's lists."""
    known = (
        apt.ask("apt-cache", "pkgnames").split() if any(each.is_pattern for each in wanted) else []
    )
    for each in wanted:
        names = [name for name in known if fnmatchcase(name, each.name)]
        if not each.is_pattern:
            yield each
        elif names:
            yield from _parse(name + each.text[len(each.name) :] for name in sorted(names))
        else:
            raise MissingError(
                "no package in the node's lists matches {}".format(each),
                hint="Add `update_cache: true` if the lists may be old.",
            )


def _listed(names: Sequence[str], most: int = 12) -> str:
    rest = " and {} more".format(len(names) - most) if len(names) > most else ""
    return ", ".join(names[:most]) + rest

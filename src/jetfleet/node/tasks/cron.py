"""The `cron` task."""

import enum
import os
import pwd
import re
from pathlib import Path
from typing import Any, List, Optional, Sequence

from jetfleet.node import files
from jetfleet.node.lib.editing import Presence
from jetfleet.node.model import Change, Diff, Plan, TaskError, task
from jetfleet.node.runtime import Node
from jetfleet.node.system import accounts, crontab
from jetfleet.node.system.accounts import AccountName
from jetfleet.node.system.changes import ENGLISH, failure, require_program, running, system_file
from jetfleet.node.values import PatternValue, TextValue


class SpecialTime(str, enum.Enum):
    REBOOT = "reboot"
    HOURLY = "hourly"
    DAILY = "daily"
    WEEKLY = "weekly"
    MONTHLY = "monthly"
    YEARLY = "yearly"
    ANNUALLY = "annually"


class Times(TextValue):
    """One of a job's five time fields, such as `*`, `*/5`, `1-5` or `mon,fri`.

    It is checked here because one bad field makes cron ignore a whole file in /etc/cron.d.
    """

    allowed = range(0)
    names: Sequence[str] = ()

    def __init__(self, value: Any) -> None:
        super().__init__(value)
        for item in self.text.split(","):
            match = re.fullmatch(r"(\w+)|(?:\*|(\w+)-(\w+))(?:/0*[1-9]\d*)?", item, re.ASCII)
            if not match:
                raise ValueError("'{}' is not a time field such as 5, */10 or 1-5".format(self))
            numbers = [self._number(word) for word in match.groups() if word]
            if numbers != sorted(numbers):
                raise ValueError("the range {} goes backwards, so it never matches".format(item))

    def _number(self, word: str) -> int:
        if word.lower() in self.names:
            return self.allowed[self.names.index(word.lower())]
        if word.isdigit() and int(word) in self.allowed:
            return int(word)
        names = " or {} to {}".format(self.names[0], self.names[-1]) if self.names else ""
        first, last = self.allowed[0], self.allowed[-1]
        raise ValueError("it goes from {} to {}{}, not {}".format(first, last, names, word))


class Minutes(Times):
    allowed = range(60)


class Hours(Times):
    allowed = range(24)


class Days(Times):
    allowed = range(1, 32)


class Months(Times):
    allowed = range(1, 13)
    names = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")


class Weekdays(Times):
    allowed = range(8)
    names = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")


class OneLine(PatternValue):
    """Text without a line break."""

    pattern = r"[^\r\n]*"
    error = "a crontab has room for only one line here"


@task(aliases={"value": "job", "dom": "day", "dow": "weekday"})
def cron(
    node: Node,
    *,
    name: OneLine,
    job: Optional[OneLine] = None,
    state: Presence = Presence.PRESENT,
    minute: Optional[Minutes] = None,
    hour: Optional[Hours] = None,
    day: Optional[Days] = None,
    month: Optional[Months] = None,
    weekday: Optional[Weekdays] = None,
    special_time: Optional[SpecialTime] = None,
    user: Optional[AccountName] = None,
    cron_file: Optional[Path] = None,
    disabled: bool = False,
    env: bool = False,
) -> Plan:
    """Add, update or remove a named job in a user's crontab or in /etc/cron.d.

    With `env`, it manages a variable instead. A time field that is left out is `*`.
    """
    present = state is Presence.PRESENT
    schedule = " ".join(str(each or "*") for each in (minute, hour, day, month, weekday))
    if not name.text or (env and not re.fullmatch(r"[^\s#=]+", name.text)):
        raise TaskError("`name` must be the name of the " + ("variable" if env else "job"))
    if present and (job is None or not (env or job.text)):
        raise TaskError("`job` is needed")
    if special_time and schedule != "* * * * *":
        raise TaskError("`special_time` cannot be used together with the time fields")
    if cron_file and present and not env and user is None:
        raise TaskError("`cron_file` needs `user`, to say whom the job runs as")
    path = os.path.join("/etc/cron.d", cron_file) if cron_file else None
    if path and present:
        _refuse_ignored_name(path)
    owner = str(user or pwd.getpwuid(os.geteuid()).pw_name)
    if present:
        accounts.require_user(owner)

    before = (files.read(path) or "") if path else _read_crontab(node, owner)
    if env:
        after = crontab.with_variable(before, name.text, str(job) if present else None)
    else:
        when = "@" + special_time.value if special_time else schedule
        line = "#" * disabled + " ".join([when, *([owner] if path else []), str(job)])
        after = crontab.with_job(before, name.text, line if present else None)
    if after != before:
        # cron passes over a last line that has no end.
        after += "\n" if after and not after.endswith("\n") else ""
        if path is None:
            yield _install(node, owner, before, after)
        elif after.strip():
            yield from system_file(node, path, after)
        else:
            yield from files.absent(node, path)
    found = {"jobs": crontab.job_names(after), "envs": crontab.variable_names(after)}
    return {**found, **({"cron_file": cron_file} if cron_file else {})}


def _refuse_ignored_name(path: str) -> None:
    folder, name = os.path.split(os.path.normpath(path))
    if folder == "/etc/cron.d" and not re.fullmatch(r"[\w-]+", name, re.ASCII):
        raise TaskError(
            "cron would ignore the file {}".format(path),
            hint="Give `cron_file` a name of only letters, digits, - and _.",
        )


def _read_crontab(node: Node, owner: str) -> str:
    if accounts.find_user(owner) is None:
        return ""
    require_program(node, "crontab", "cron")
    completed = node.run(["crontab", *_option_for(owner), "-l"], check=False, env=ENGLISH)
    # Taking any other failure for an empty crontab would wipe it.
    if completed.rc != 0 and "no crontab for" not in completed.stderr:
        raise failure("read the crontab of " + owner, completed)
    if "\ufffd" in completed.stdout:
        raise TaskError(
            "the crontab of {} is not UTF-8, so rewriting it would damage it".format(owner),
            hint="Correct it with `crontab -e`, or use `cron_file`.",
        )
    return completed.stdout


def _install(node: Node, owner: str, before: str, after: str) -> Change:
    argv = ["crontab", *_option_for(owner), "-"]
    change = running(node, "update the crontab of " + owner, argv, stdin=after)
    change.diff = Diff("crontab of " + owner, before, after)
    return change


def _option_for(owner: str) -> List[str]:
    """Return crontab's `-u`, if needed. Some versions let only root name any user."""
    is_self = os.geteuid() != 0 and accounts.require_user(owner).pw_uid == os.geteuid()
    return [] if is_self else ["-u", owner]

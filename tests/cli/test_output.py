"""What the user is told, and when, if a node or the output itself fails."""

import io
import subprocess
import sys

import pytest
from support.process import wait_until

from jetfleet.errors import Problem
from jetfleet.events import HostFinished, Status, TaskFinished, TaskStarted
from jetfleet.remote.launch import _command
from jetfleet.report.command_output import CommandOutput
from jetfleet.report.recap import Recap
from jetfleet.report.screen import Screen

DEAD = HostFinished("b", "build", Status.UNREACHABLE, problem=Problem("silent"), seconds=25)


@pytest.mark.parametrize(
    "view", [lambda screen: screen.follow, lambda screen: CommandOutput(screen, screen)]
)
def test_a_dead_node_is_reported_while_the_others_still_work(view):
    shown = io.StringIO()
    tell = view(Screen(shown))
    tell(TaskStarted("build", ("a", "b")))
    tell(DEAD)
    wait_until(shown.getvalue, "reported")
    tell(TaskFinished("build", ("a", "b")))
    assert shown.getvalue().count("b unreachable: silent") == 1


def test_a_dry_run_that_failed_does_not_say_that_all_is_well(stage):
    played = stage.tasks("- fail: {msg: x}", "--check")
    assert "Dry run: 1 of 1 node did not finish. No node was changed." in played.output


def test_a_dry_run_that_cannot_tell_does_not_say_that_nothing_would_change():
    recap = Recap()
    recap(HostFinished("a", "pip", Status.UNKNOWN))
    *_, verdict = recap.lines(check=True, interrupted=False)
    assert verdict[0].text == "Dry run: 1 result unknown. No node was changed."


def test_a_bad_jetfleet_rootless_is_bad_input(stage):
    played = stage.tasks("- debug: {msg: x}", "-e", "jetfleet_rootless=perhaps")
    assert (played.rc, played.errors[0][2]) == (
        1,
        "jetfleet_rootless: 'perhaps' is neither true nor false",
    )


@pytest.mark.parametrize(
    ("ending", "rc"), [(">/dev/full", 2), ("--json >/dev/full", 2), (">&-", 0)]
)
def test_output_that_cannot_be_written_does_not_stop_the_run(stage, ending, rc):
    stage.write("play.yaml", "- {hosts: a, gather_facts: no, tasks: [debug: {msg: reached}]}")
    line = f'"$0" -m jetfleet apply hosts.yaml play.yaml {ending}'
    done = subprocess.run(["sh", "-c", line, sys.executable], capture_output=True, text=True)
    assert done.returncode == rc, done.stderr
    assert ("the output is lost: No space left" in done.stderr) == bool(rc)
    (log,) = stage.folder.glob("state/logs/*.log")
    assert "reached" in log.read_text()


def test_what_sudo_says_comes_before_the_agent_on_the_same_stream(tmp_path):
    sudo = tmp_path / "sudo"
    sudo.write_text("#!/bin/sh\necho 'sudo: unable to resolve host' >&2; echo ready\n")
    sudo.chmod(0o755)
    argv = ["/bin/sh", "-c", _command(sys.executable, "root", "token")]
    done = subprocess.run(argv, env={"PATH": str(tmp_path)}, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("sudo: unable to resolve host\nready\n", "")


def test_a_warning_about_the_input_is_shown_once(stage):
    played = stage.tasks("- debug: {msg: x}", "-e", "ansible_host_key_checking=no")
    (log,) = stage.folder.glob("state/logs/*.log")
    places = (played.output, log.read_text(), str(played.json["warnings"]))
    assert [text.count("does not read") for text in places] == [1, 1, 1]

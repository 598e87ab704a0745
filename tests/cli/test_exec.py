import json
import signal

import pytest
from support import assets
from support.process import wait_until

from jetfleet.sim.spec import NodeSpec


@pytest.fixture(scope="module")
def fleet(make_module_fleet):
    return make_module_fleet(NodeSpec(python=assets.python("3.6")), 2)


@pytest.fixture(scope="module")
def inventory(fleet):
    return fleet.inventory()


def sleepers(fleet):
    return [node.run("pgrep -c -f '^sleep 41'", check=False).stdout.strip() for node in fleet]


def test_identical_results_fold_and_the_odd_one_stands_apart(fleet, inventory):
    fleet[2].write("/tmp/odd", "")
    line = "if [ -e /tmp/odd ]; then echo other; echo oops >&2; exit 3; fi; echo same"
    result = fleet.jetfleet("exec", inventory, "--", line)
    assert result.rc == 2
    assert result.stdout.splitlines() == ["orin[01-02] | same", "orin03      | other"]
    assert result.stderr.splitlines() == ["orin03      | oops", "orin03 failed: exited with 3"]


def test_several_words_arrive_unchanged(fleet, inventory):
    words = ["a b", "$HOME", "{{ 1 }}", "it's", "--json", "", "é;*"]
    result = fleet.jetfleet("exec", inventory, "--json", "--", "printf", "<%s>", *words)
    assert (result.json["schema"], result.json["ok"]) == (1, True)
    for host in result.json["hosts"].values():
        assert (host["rc"], host["stderr"]) == (0, "")
        assert host["stdout"] == "".join(f"<{word}>" for word in words)


def test_become_covers_the_whole_line_and_sees_the_provisioned_environment(fleet, inventory):
    fleet[0].run(
        "mkdir -p ~/.config/jetfleet; echo export X=1 >~/.config/jetfleet/env.sh", user="jetson"
    )
    result = fleet.jetfleet(
        "exec", inventory, "-l", "orin01", "--become", "--", "id -u && id -u; echo $X"
    )
    assert result.stdout.splitlines() == ["orin01 | 0", "orin01 | 0", "orin01 | 1"]


def test_a_timeout_ends_every_process(fleet, inventory):
    line = "echo started; (trap '' TERM; sleep 410) & setsid sleep 411 & sleep 412"
    result = fleet.jetfleet("exec", inventory, "--json", "--timeout", "1", "--", line)
    assert result.rc == 2
    assert [(h["rc"], h["stdout"]) for h in result.json["hosts"].values()] == [
        (124, "started\n")
    ] * 3
    assert sleepers(fleet) == ["0"] * 3


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_output_is_live_and_an_interrupted_command_leaves_nothing(fleet, inventory, number):
    running = fleet.start_jetfleet(
        "exec", inventory, "--become", "--", "echo live; sleep 413 | cat"
    )
    assert running.stdout.readline().endswith("| live\n")
    wait_until(lambda: sleepers(fleet) == ["1"] * 3, "started")
    running.send_signal(number)
    assert running.wait(60) == (130 if number == signal.SIGINT else -signal.SIGKILL)
    wait_until(lambda: sleepers(fleet) == ["0"] * 3, "ended")


def test_a_daemon_is_left_running_and_does_not_hold_the_run_up(fleet, inventory):
    assert fleet.jetfleet("exec", inventory, "--", "sleep 414 &").rc == 0
    assert sleepers(fleet) == ["1"] * 3
    for node in fleet:
        node.run(f"kill {next(p.pid for p in node.processes() if p.command == 'sleep 414')}")


def test_a_flood_and_bytes_that_are_not_text(fleet, inventory):
    line = r"head -c 9000000 /dev/zero | tr '\0' x >&2; printf 'a\377\033[2Jb\n'"
    result = fleet.jetfleet("exec", inventory, "-l", "orin01", "--json", "--", line)
    assert result.json["hosts"]["orin01"]["stdout"] == "a\ufffd\x1b[2Jb\n"
    assert len(result.json["hosts"]["orin01"]["stderr"]) == 9000000
    assert "| a\ufffdb\n" in result.stderr


def test_output_is_whole_or_a_failure_that_names_the_limit(fleet, inventory):
    flood = "head -c 17000000 /dev/zero | tr '\\0' x | fold -w 60000"
    result = fleet.jetfleet("exec", inventory, "-l", "orin01", "--json", "--", flood)
    host = result.json["hosts"]["orin01"]
    assert (result.rc, host["rc"]) == (2, 0) and "16 MB" in host["error"]["message"]

    tasks = [
        {"command": "seq -f %099.0f 60000", "register": "whole"},
        {"assert": {"that": ["whole.stdout_lines | length == 60000"]}},
        {"shell": flood},
        {"shell": flood, "register": "cut", "failed_when": False},
    ]
    play = fleet.write("flood.yaml", json.dumps([{"hosts": "orin01", "tasks": tasks}]))
    done = fleet.jetfleet("apply", inventory, play, "--json").json["hosts"]["orin01"]["tasks"]
    assert [task["status"] for task in done[-4:]] == ["changed", "ok", "changed", "failed"]
    assert "limit is 16 MB" in done[-1]["error"]["message"]


def test_a_timeout_holds_while_nothing_reads_the_flood(fleet, inventory):
    line = "sleep 416 & exec yes"
    running = fleet.start_jetfleet("exec", inventory, "-l", "orin01", "--timeout", "2", "--", line)
    assert running.stdout.readline() == "orin01 | y\n"
    wait_until(lambda: sleepers(fleet)[0] == "0", "ended", 10)
    _, said = running.communicate(timeout=300)
    assert running.returncode == 2 and "was stopped after 2 s" in said and "not shown" in said


def test_commands_get_the_logins_locale_and_async_keeps_its_streams_apart(fleet, inventory):
    show = "echo ${LC_ALL-none}; echo é >&2"
    tasks = [
        {"shell": show, "register": "plain"},
        {"shell": show, "register": "set", "environment": {"LC_ALL": "POSIX"}, "become": True},
        {"shell": show, "register": "job", "async": 60, "poll": 0},
        {
            "async_status": {"jid": "{{ job.ansible_job_id }}"},
            "register": "later",
            "until": "later.finished",
            "retries": 200,
            "delay": 0.1,
        },
        {
            "debug": {
                "msg": "{{ plain.stdout }} {{ set.stdout }} {{ later.stdout }} {{ later.stderr }}"
            }
        },
    ]
    play = fleet.write("locale.yaml", json.dumps([{"hosts": "orin01", "tasks": tasks}]))
    result = fleet.jetfleet("apply", inventory, play, "--json")
    assert result.json["hosts"]["orin01"]["tasks"][-1]["notes"] == ["none POSIX none é"], result


def test_one_word_and_several_see_the_same_environment(fleet, inventory):
    # Its second reading would undo what the first had set, and print into the output.
    bashrc = f"{fleet[0].home}/.bashrc"
    before, show = fleet[0].read(bashrc), "echo $READ $SEED ${LC_ALL-none}"
    fleet[0].write(bashrc, "export READ=x$READ; echo banner\n", user="jetson")
    try:
        for words in ([f"SEED=1; {show}"], ["SEED=1", "bash", "-c", show]):
            result = fleet.jetfleet("exec", inventory, "-l", "orin01", "--", *words)
            assert result.stdout == "orin01 | x 1 none\n", result
    finally:
        fleet[0].write(bashrc, before, user="jetson")


def test_a_task_ad_hoc(fleet, inventory):
    task = ("-m", "copy", "-a", "dest=/etc/adhoc content='{{ inventory_hostname }} x'", "--become")
    assert fleet.jetfleet("exec", inventory, *task, "--check").rc == 0
    assert not fleet[1].exists("/etc/adhoc")
    result = fleet.jetfleet("exec", inventory, *task, "--json")
    assert result.json["hosts"]["orin02"]["status"] == "changed"
    assert fleet[1].read("/etc/adhoc") == "orin02 x"


def test_facts(fleet, inventory):
    row = fleet.jetfleet("facts", inventory).stdout.splitlines()[1].split()
    assert row[:8] == ["orin[01-03]", "Orin", "Nano", "6.2", "36.4.3", "8.7", "12.6", "9.3.0"]
    jetson = fleet.jetfleet("facts", inventory, "--json").json["hosts"]["orin01"]["jetson"]
    assert (jetson["l4t"], jetson["jetpack"], jetson["soc"]) == ("36.4.3", "6.2", "tegra234")


def test_a_command_ends_when_nothing_reads_its_output(fleet, inventory):
    line = "sleep 415 & while echo more; do sleep 0.1; done"
    running = fleet.start_jetfleet("exec", inventory, "-l", "orin01", "--", line)
    assert running.stdout.readline() == "orin01 | more\n"
    running.stdout.close()
    assert running.wait(60) == 130
    assert running.stderr.read() == "Stopped, as its output goes nowhere.\n"
    wait_until(lambda: sleepers(fleet)[0] == "0", "ended")


def test_a_timeout_does_not_wait_for_a_process_that_refuses_signals(fleet, inventory):
    # Like the sudo of JetPack 4 and 5, it becomes root in full. It ends when the file goes.
    node = fleet[0]
    node.run("install -m 4755 /usr/bin/setpriv /usr/local/bin/old-sudo; touch /tmp/stay")
    stubborn = ["old-sudo", "--reuid=0", "sh", "-c", "while [ -e /tmp/stay ]; do sleep 0.2; done"]
    try:
        result = fleet.jetfleet(
            "exec", inventory, "-l", "orin01", "--json", "--timeout", "2", "--", *stubborn
        )
    finally:
        node.run("rm /tmp/stay /usr/local/bin/old-sudo")
    host = result.json["hosts"]["orin01"]
    assert (result.rc, host["rc"]) == (2, 124)
    assert host["error"]["message"] == "did not finish within 2 s, and could not be stopped"


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        (["echo 'sudo: no tty present and no askpass program specified' >&2; exit 1"], "--become"),
        (["ls -l", "/tmp"], "Quote all of a shell line"),
    ],
)
def test_a_newcomers_slip_gets_a_hint(fleet, inventory, words, hint):
    assert hint in fleet.jetfleet("exec", inventory, "-l", "orin01", "--", *words).stderr


def test_a_step_of_the_login_user_does_not_advise_become(fleet, inventory):
    options = ("-l", "orin01", "--tags", "hostfile", "-e", "hostfile_path=/etc/mpi-hosts")
    result = fleet.jetfleet("apply", inventory, *options)
    assert "/etc/mpi-hosts: Permission denied" in result.stdout
    assert "runs as jetson, never as root" in result.stdout
    assert "1 of 1 node did not finish" in result.stdout

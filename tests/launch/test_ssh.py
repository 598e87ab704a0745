"""`jetfleet ssh` on a real node that takes only a password."""

import signal

import pytest
from support.terminal import OnTerminal

from jetfleet.sim.spec import NodeSpec

# It answers with the length of what it was sent, once the other side has finished sending.
SERVER = """
import socket
server = socket.create_server(("127.0.0.1", 6006))
print("listening", flush=True)
client = server.accept()[0]
client.sendall(b"%d" % len(client.makefile("rb").read()))
"""
CLIENT = """
import socket
client = socket.create_connection(("127.0.0.1", 16006))
client.sendall(bytes(3_000_000)); client.shutdown(socket.SHUT_WR)
print(client.makefile().read())
"""


@pytest.fixture(scope="module")
def fleet(make_module_fleet):
    fleet = make_module_fleet(NodeSpec(key_login=False))
    fleet.nodes_file = fleet.inventory({"ansible_password": fleet[0].password})
    return fleet


def test_a_shell_gets_the_keys_and_gives_its_exit_code(fleet):
    shell = OnTerminal(fleet, "ssh", fleet.nodes_file, "orin01")
    shell.expect("$ ")
    # One process for both, since bash can swallow a Ctrl-C between two commands.
    shell.type('sh -c "echo $USER on $(tty | cut -c1-8); exec sleep 999"\r')
    shell.expect("jetson on /dev/pts")
    shell.type("\x03")
    shell.expect("$ ")
    shell.type("exit 7\r")
    assert shell.wait() == 7


@pytest.mark.slow
def test_a_command_gets_the_pipes(fleet):
    words = ("ssh", fleet.nodes_file, "orin01", "--", "cat; echo oops >&2; exit 3")
    result = fleet.jetfleet(*words, input="in\n" * 100_000)
    assert (result.rc, result.stdout, result.stderr) == (3, "in\n" * 100_000, "oops\n")


def test_a_port_is_forwarded_while_the_command_runs(fleet):
    words = ("ssh", fleet.nodes_file, "orin01", "-L", "16006:6006", "--", "python3", "-c", SERVER)
    session = fleet.start_jetfleet(*words)
    assert session.stdout.readline() == "listening\n", session.stderr.read()
    assert ":3E86 00000000:0000 0A" in (listening := fleet.run("cat", "/proc/net/tcp").stdout)
    assert "00000000:3E86" not in listening
    assert fleet.run("python3", "-c", CLIENT).stdout == "3000000\n"
    assert session.wait(60) == 0


@pytest.mark.slow
def test_a_tunnel_outlives_its_connection_and_names_a_closed_port(fleet):
    session = fleet.start_jetfleet("ssh", fleet.nodes_file, "orin01", "-L", "16006:6006")
    assert "localhost:16006" in session.stderr.readline() + session.stderr.readline()
    busy = fleet.jetfleet("ssh", fleet.nodes_file, "orin01", "-L", "16006")
    assert busy.rc == 1 and "it is in use" in busy.stderr
    logins = [str(each.pid) for each in fleet[0].processes() if each.command.startswith("sshd")]
    fleet[0].run(f"kill {' '.join(logins)}", check=False)
    fleet[0].wait_until_idle()
    fleet.run("python3", "-c", CLIENT)
    assert "cannot connect to localhost:6006" in session.stderr.readline()
    session.send_signal(signal.SIGINT)
    assert session.wait(60) == 130


@pytest.mark.parametrize(
    ("words", "error"),
    [("d", "no node 'd'"), ("a -L 0", "is not PORT"), ("a -L 1:2:3:4", "is not PORT")],
)
def test_bad_arguments(stage, capsys, words, error):
    from jetfleet.cli import main

    assert main(["ssh", "hosts.yaml", *words.split()]) == 1
    assert error in capsys.readouterr().err

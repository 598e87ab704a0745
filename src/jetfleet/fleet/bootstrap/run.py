"""The steps of `jetfleet bootstrap`, in order."""

from __future__ import annotations

from collections.abc import Collection

from jetfleet.engine.flush import flush_nodes
from jetfleet.engine.run import Run
from jetfleet.fleet.bootstrap.access import Access
from jetfleet.fleet.bootstrap.clock import correct_clock
from jetfleet.fleet.bootstrap.identities import Identities
from jetfleet.fleet.bootstrap.steps import Step, run_steps


def bootstrap(run: Run, *, skipped: Collection[str], passwordless_sudo: bool) -> None:
    access, identities = Access(run), Identities(run, skipped)
    # Each with the name by which it can be left out.
    steps = [
        ("", Step("Trust the host keys", access.check_host_key, together=True)),
        ("", Step("Log in", access.log_in)),
        ("key", Step("Install your SSH key", access.install_user_key)),
        ("", Step("Look for clones", identities.compare, together=True)),
        ("clock", Step("Check the clock", correct_clock)),
        ("sudo", Step("Allow sudo without a password", access.allow_sudo)),
        ("machine-id", Step("Make the machine id unique", identities.renew_machine_id)),
        ("host-keys", Step("Make the host keys unique", identities.renew_host_keys, together=True)),
        # Last, because the name by which the node is reached may go with it.
        ("hostname", Step("Set the hostname", identities.set_hostname)),
    ]
    left_out = skipped if passwordless_sudo else {*skipped, "sudo"}
    run_steps(run, "Bootstrap", [step for name, step in steps if name not in left_out], run.nodes)
    flush_nodes(run)

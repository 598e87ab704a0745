"""The tests on virtual aarch64 machines, which `sudo scripts/test --vm` prepares and runs."""

import contextlib
import secrets

import pytest
from support import assets, vm_image
from support.vm import VmFleet


@pytest.fixture(scope="module")
def make_machines():
    """Boots that many machines, which last for one test file. The last may have an SSD."""
    if not all(each.is_dir() for each in (vm_image.CARD, vm_image.WHEELS)):
        pytest.fail("needs the machines' card; run sudo scripts/test --vm", pytrace=False)
    with contextlib.ExitStack() as cleanup:

        def make(size, ssd_size=None, **options):
            fleet = VmFleet(assets.FLEETS / secrets.token_hex(4), size, **options)
            cleanup.callback(fleet.down)
            if ssd_size:
                fleet[-1].add_disk(ssd_size)
            fleet.boot()
            return fleet

        yield make

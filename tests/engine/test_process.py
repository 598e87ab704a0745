"""Ending a child process with all that it started."""

import os
import sys

from jetfleet.node.lib import process

# Its main thread ends, so /proc calls it a zombie, while the other thread runs on.
_ONLY_A_THREAD_LEFT = """
import ctypes, threading, time
threading.Thread(target=time.sleep, args=(8,)).start()
ctypes.CDLL(None).pthread_exit(None)
"""


def test_a_timeout_ends_a_program_whose_main_thread_has_exited():
    argv = [sys.executable, "-c", _ONLY_A_THREAD_LEFT]
    ended = process.run(argv, cancelled=None, env=os.environ, timeout=1)
    assert (ended.timed_out, ended.survived, ended.rc) == (True, False, -15)

"""Ctrl-C ends a command promptly, whatever it is waiting for."""

import os
import signal
import socket
import sys
import threading
import time

GRACE_SECONDS = 3.0  # in which the command may tidy up by itself
INTERRUPTED = 130  # the exit status that a shell gives Ctrl-C


def _watch(signals: socket.socket, keep_open: socket.socket) -> None:
    while signal.SIGINT not in signals.recv(64):
        pass
    time.sleep(GRACE_SECONDS)
    # Outputs appear only by renaming, so none is left half written.
    print("Interrupted.", file=sys.stderr, flush=True)
    os._exit(INTERRUPTED)


def end_promptly_on_ctrl_c() -> None:
    """Python raises KeyboardInterrupt only between its own instructions, and then waits for every thread.

    A long call into a library, or a download on a silent connection, would hold it up. So a thread hears of
    the signal as it arrives, and ends the process if that has not ended itself in time.
    """
    reading, writing = socket.socketpair()
    writing.setblocking(False)
    signal.set_wakeup_fd(writing.fileno(), warn_on_full_buffer=False)
    threading.Thread(target=_watch, args=(reading, writing), name="ctrl-c", daemon=True).start()

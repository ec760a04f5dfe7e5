"""Making Ctrl-C prompt. Python acts on it only between compiled calls, and some are long."""

import os
import signal
import socket
import threading
import time

from perfmodel.files import discard_drafts

INTERRUPTED = 130
grace = 0.6  # seconds that a command has to stop by itself


def watch() -> None:
    """Exit soon after a Ctrl-C, even from inside BLAS or the compiler."""
    if threading.current_thread() is not threading.main_thread():
        return
    receiver, sender = socket.socketpair()
    sender.setblocking(False)
    signal.set_wakeup_fd(sender.fileno())

    def wait() -> None:
        with receiver, sender:
            while receiver.recv(1) != bytes([signal.SIGINT]):
                pass
            time.sleep(grace)
            discard_drafts()
            os._exit(INTERRUPTED)

    threading.Thread(target=wait, daemon=True).start()

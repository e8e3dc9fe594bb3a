"""The process that holds a driver: `python -m redfarm_runner.child SOCKET_FD LIBRARY`."""

import os
import resource
import signal
import sys
import threading
from multiprocessing.connection import Connection


def _exit_with_parent() -> None:
    # Linux's parent-death signal follows the thread that started us, which may end much sooner.
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def main() -> None:
    descriptor, library = int(sys.argv[1]), sys.argv[2]
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    os.set_inheritable(descriptor, False)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core would hold every tensor
    signal.signal(signal.SIGALRM, signal.SIG_DFL)  # whatever the parent does with it
    # Only now, so that it also ends with its parent while an import hangs.
    from redfarm_runner.answering import Server
    from redfarm_runner.devices.drivers import only_driver

    with only_driver(library):
        Server(Connection(descriptor), library).serve()


if __name__ == "__main__":
    main()

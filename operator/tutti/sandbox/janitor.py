"""Run as a script: when standard input closes, end this process group and remove the folder named.

The kernel closes the pipe however the parent ends, so this also cleans up after SIGKILL.
"""

import os
import shutil
import signal
import sys
import time


def main(folder: str) -> None:
    for ignored in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(ignored, signal.SIG_IGN)
    group = os.getpid()
    sys.stdin.buffer.read()
    if os.fork():
        os.wait()
        return
    # A group's leader cannot leave it, so its child does the work from outside.
    os.setpgid(0, 0)
    os.killpg(group, signal.SIGKILL)
    for _ in range(50):
        shutil.rmtree(folder, ignore_errors=True)
        if not os.path.exists(folder):
            return
        time.sleep(0.1)


if __name__ == "__main__":
    main(sys.argv[1])

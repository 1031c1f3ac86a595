"""A neighbour pod's main process: runs the shell command in `CONTROL_FILE`, and stops it when the file changes.

The pod is started early and waits, so that a load starts on time. A command that begins with `pausable` is paused
rather than killed, which spares a Spark job its start-up.
"""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

if __name__ == "__main__":
    control_file, current = Path(sys.argv[1]), ""
    processes: dict[str, subprocess.Popen[bytes]] = {}
    while True:
        time.sleep(0.1)
        if (wanted := control_file.read_text()) == current:
            continue
        if current.startswith("pausable"):
            os.killpg(processes[current].pid, signal.SIGSTOP)
        elif current:
            os.killpg(processes[current].pid, signal.SIGKILL)
            processes.pop(current).wait()
        if wanted in processes:
            os.killpg(processes[wanted].pid, signal.SIGCONT)
        elif wanted:
            processes[wanted] = subprocess.Popen(["sh", "-c", wanted.removeprefix("pausable")], process_group=0)
        current = wanted

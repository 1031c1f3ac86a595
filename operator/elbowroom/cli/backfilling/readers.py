"""The processes that read logs side by side."""

import multiprocessing
import signal
from concurrent.futures import ProcessPoolExecutor


def reader_pool(workers: int) -> ProcessPoolExecutor:
    ignore_ctrl_c = (signal.SIGINT, signal.SIG_IGN)  # The parent hears it, and they end with it.
    return ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), signal.signal, ignore_ctrl_c)

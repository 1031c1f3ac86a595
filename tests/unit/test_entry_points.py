"""The long-running processes stay small: the data libraries are loaded only in the worker process."""

import subprocess
import sys

import pytest

DATA_LIBRARIES = {"pandas", "sklearn", "scipy"}


def modules_after(code):
    script = f"import sys; {code}; print(*sys.modules)"
    return set(
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    )


@pytest.mark.parametrize(
    ("command", "module", "forbidden"),
    [("webhook", "webhook.server", DATA_LIBRARIES | {"kopf"}), ("controller", "controller.main", DATA_LIBRARIES)],
)
def test_an_entry_point_imports_no_data_library(command, module, forbidden):
    loaded = modules_after(f"import elbowroom.cli.main as cli, elbowroom.{module}; cli.load_command('{command}')")
    assert f"elbowroom.{module}" in loaded
    assert not loaded & (forbidden | {"elbowroom.controller.worker_tasks"})


def test_reading_a_log_and_detecting_interference_import_no_data_library(logs):
    loaded = modules_after(
        "from elbowroom.controller import context, log_reader as reader, monitor; "
        f"request = reader.LogRequest({str(logs)!r}, 'noisy', [{str(logs)!r}]); "
        "run = reader.load_log(request, reader.SMALL, False).run(); "
        "slowdowns = monitor.find_slowdowns(run, context.load_detector(), {}, {}); "
        "assert monitor.interference_findings(run, slowdowns).findings"
    )
    assert not loaded & DATA_LIBRARIES

"""Runs the commands on live objects, as users with different rights."""

import io
import json
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import zstandard

from elbowroom.cli.main import main
from lab import programs
from lab.certificates import write_kubeconfig
from lab.processes import wait_for


class Printed(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert not self.err
        return json.loads(self.out)

    @property
    def words(self):
        return " ".join(self.out.split())

    @property
    def refusal(self):
        assert (self.status, self.out, self.err.count("\n")) == (2, "", 1), self
        return self.err


def command(kubeconfig, *arguments):
    """In this process, which saves a second each time."""
    out, err = io.StringIO(), io.StringIO()
    with (
        mock.patch.dict(os.environ, KUBECONFIG=str(kubeconfig)),
        mock.patch.object(sys, "argv", ["elbowroom", *map(str, arguments)]),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as end:
            return Printed(end.code, out.getvalue(), err.getvalue())


def plugin(kubeconfig, *arguments):
    """Starts a real `kubectl elbowroom`."""
    environment = {"PATH": str(Path(sys.executable).parent), "KUBECONFIG": str(kubeconfig), "HOME": kubeconfig.parent}
    line = [programs.control_plane_bin() / "kubectl", "elbowroom", *arguments]
    return subprocess.Popen(line, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finished(process):
    out, err = process.communicate(timeout=120)
    return Printed(process.returncode, out, err)


def kubeconfig_of(lab, role, namespace="spark"):
    """Of a user who has only this role, and only in this namespace, which is their context's."""
    path, account = lab.layout.keys / f"{namespace}-{role}.kubeconfig", f"only-{role}"
    if not path.exists():
        lab.kubectl("create", "serviceaccount", "-n", namespace, account)
        binding = f"--clusterrole={role}", f"--serviceaccount={namespace}:{account}"
        lab.kubectl("create", "rolebinding", "-n", namespace, account, *binding)
        token = lab.kubectl("create", "token", "-n", namespace, account, "--duration=6h").strip()
        write_kubeconfig(path, lab.layout, lab.layout.host_url, {"token": token})
        lab.kubectl("config", "set-context", "--current", f"--namespace={namespace}", f"--kubeconfig={path}")
        wait_for(
            "the binding", lambda: lab.run("kubectl", "get", "sparkprofiles", f"--kubeconfig={path}").returncode == 0
        )
    return path


def leave_own_log(world, recording, spark_id):
    """A recorded log, under the attempt's id inside as well as outside."""
    with zstandard.open(recording, "rt") as file:
        text = file.read()
    recorded = next(json.loads(line)["App ID"] for line in text.splitlines() if "ApplicationStart" in line)
    (world.lab.layout.event_logs / spark_id).write_text(text.replace(recorded, spark_id))

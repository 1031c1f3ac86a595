"""Records lab/failures.py side by side in one lab: `python -m tests.unit.analysis.failures.record NAME...`.

For each it keeps what a watch on pods and nodes saw, the driver's last lines and the event log, if there was one.
"""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import zstandard

from lab import failures, programs, scenario
from lab.cluster import temporary_lab
from lab.scenario import state_of
from tests.paths import DATA
from tests.planted.record import _compact

RECORDINGS = DATA / "failures"
STUCK_SECONDS = 75
_KEPT = {
    "metadata": ("name", "namespace", "uid", "resourceVersion", "labels", "ownerReferences"),
    "spec": ("nodeName", "containers", "taints", "unschedulable"),
}


def main(names):
    with temporary_lab(with_nodes=True) as lab, ThreadPoolExecutor(len(names)) as pool:
        watches = {kind: _watch(lab, kind) for kind in ("pods", "nodes")}
        try:
            endings = list(pool.map(lambda name: _play(lab, name), names))
        finally:
            for watch in watches.values():
                watch.terminate()
                watch.wait()
        lines = (line for kind in watches for line in (lab.layout.logs / kind).read_text().splitlines())
        changes = [_slim(json.loads(line)) for line in lines]
        changes.sort(key=lambda change: int(change["object"]["metadata"]["resourceVersion"]))
        for name, ending in zip(names, endings, strict=True):
            own = [one for one in changes if one["object"]["kind"] == "Node" or _application(one) == name]
            _keep(lab, f"{name}.json.zst", json.dumps(ending | {"changes": own}))
            spark_id = ending["application"]["status"].get("sparkApplicationId")
            for log in lab.layout.event_logs.glob(f"*{spark_id}/events_*"):
                with zstandard.open(log, "rt") as text:
                    _keep(lab, f"{name}.zstd", "".join(map(_compact, text)))


def _watch(lab, kind):
    kubectl = [programs.control_plane_bin() / "kubectl", f"--kubeconfig={lab.layout.kubeconfig}"]
    with (lab.layout.logs / kind).open("w") as output:
        return subprocess.Popen([*kubectl, "get", "--raw", f"/api/v1/{kind}?watch=true"], stdout=output)


def _play(lab, name):
    failures.run_failure(lab, name, event_log=True)
    time.sleep(STUCK_SECONDS if failures.FAILURES[name].is_stuck else 2)
    application = lab.api.get(scenario.application_path(name))
    application["metadata"] = {key: application["metadata"][key] for key in ("name", "namespace", "uid")}
    print(name, state_of(lab, name), flush=True)
    return {"application": application, "driverLog": scenario.driver_log(lab, name), "until": time.time()}


def _application(change):
    return change["object"]["metadata"].get("labels", {}).get("sparkoperator.k8s.io/app-name")


def _slim(change):
    one = change["object"]
    for part, kept in _KEPT.items():
        one[part] = {key: value for key, value in one[part].items() if key in kept or key.endswith("Timestamp")}
    for container in one["spec"].get("containers", []):
        container.pop("volumeMounts", None)
        container.pop("env", None)
    return change | {"object": one | ({"status": {}} if one["kind"] == "Node" else {})}


def _keep(lab, name, text):
    for place, neutral in ((lab.layout.directory, "/lab"), (programs.spark_home(), "/opt/spark")):
        text = text.replace(str(place), neutral)
    (RECORDINGS / name).write_bytes(zstandard.compress(text.encode(), 19))


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit(f"name some of: {' '.join(failures.FAILURES)}"))

import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from elbowroom.kube import informer
from lab import replay, scenario
from lab.processes import free_port
from tests.cluster.commands import command, finished, kubeconfig_of, leave_own_log, plugin
from tests.cluster.stand_ins import serve

RUN_ID = "scheduled__2026-12-27T00:00:00+00:00"
RUN_LABEL = "scheduled__2026-12-27T0000000000-ff1285f12"  # From Airflow's make_safe_label_value.


@pytest.fixture
def viewer(world):
    return kubeconfig_of(world.lab, "elbowroom-view")


@pytest.fixture
def admin(world):
    return world.lab.layout.kubeconfig


@pytest.fixture
def add(world):
    """Adds the diagnosis of an ended attempt to a namespace of the test's own."""
    world.api.call("POST", "/api/v1/namespaces", {"metadata": {"name": world.name}})
    collection = f"/apis/elbowroom.io/v1alpha1/namespaces/{world.name}/sparkdiagnoses"
    world.cleanups.append(lambda: world.api.call("DELETE", collection))

    def diagnosis(name, job=None, losses=(), labels=None, hours_ago=0, **status):
        findings = [{"reason": why, "lostSeconds": lost, "message": "m", "advice": "a"} for why, lost in losses]
        ended = (datetime.now(UTC) - timedelta(hours=hours_ago)).isoformat()
        body = {
            "apiVersion": "elbowroom.io/v1alpha1",
            "kind": "SparkDiagnosis",
            "metadata": {"name": f"{name}-d", "labels": labels or {}},
            "spec": {"application": name, "applicationUid": name, "submission": "first", "job": job or name},
            "status": {"phase": "Completed", "ended": ended, "findings": findings} | status,
        }
        world.api.call("POST", collection, body)

    return diagnosis


def run_once(world, recording):
    spark_id = world.start()
    leave_own_log(world, recording, spark_id)
    world.finish(spark_id, None)
    return spark_id


def test_a_viewer_of_one_namespace_learns_why_a_deleted_application_was_slow(world, viewer, logs):
    world.set_policy()
    world.submit(annotations={"elbowroom.io/input-size": "128000"})
    first, second = run_once(world, logs / "orders-small.zstd"), run_once(world, logs / "noisy.zstd")
    world.api.call("DELETE", world.path)

    text = finished(plugin(viewer, "explain", world.name))
    assert (text.status, text.err) == (0, "")
    assert text.out.startswith(f"spark/{world.name}: Completed in 2m43s. ")
    for expected in (
        ". CPUContention cost about ",
        "Advice: ",
        "running tasks",
        "Actual runtime: 2m43s, ",
        "longer than predicted and outside the prediction interval",
        second,
    ):
        assert expected in text.words

    latest = command(viewer, "explain", f"SparkApplication.sparkoperator.k8s.io/{world.name}", "-o", "json").json
    assert (latest["status"]["sparkApplicationId"], latest["concluded"]) == (second, True)
    (earlier,) = latest["earlier"]
    for name in (earlier, f"sparkdiagnosis/{earlier}"):
        assert command(viewer, "explain", name, "-ojson").json["status"]["sparkApplicationId"] == first

    world.api.call("DELETE", f"{scenario.ELBOWROOM_API}/sparkdiagnoses/{earlier}")
    (job,) = finished(plugin(viewer, "history", world.name, "-o", "json")).json["jobs"]
    runs = {run["sparkApplicationId"]: run for run in job["runs"]}
    assert (job["runCount"], len(job["runs"])) == (2, 2)
    assert (runs[first]["outcome"], runs[first]["diagnosis"], runs[first]["cores"]) == ("Completed", None, 1)
    cause = latest["status"]["summary"]["cause"]
    assert (runs[second]["cause"], round(runs[second]["seconds"])) == (cause, 163)
    assert f"2m43s. {cause} cost about " in text.out.splitlines()[0]
    assert runs[second]["predictedSeconds"] == latest["status"]["prediction"]["estimate"]["seconds"]
    table = command(viewer, "history", f"{world.name}-2026-12-27").words
    assert "Completed 2m43s" in table
    assert f" 128000 {cause} " in table


def test_an_airflow_task_waits_for_its_diagnosis_by_its_raw_run_id(world, viewer, logs):
    world.set_policy()
    labels = {"dag_id": "Sales", "task_id": world.name, "run_id": RUN_LABEL, "try_number": "1"}
    task = "--dag-id", "Sales", "--task-id", world.name, "--run-id", RUN_ID
    waiting = plugin(viewer, "explain", *task, "--map-index", "-1", "--wait")
    world.submit(driver={"labels": labels})
    spark_id = world.start()
    impatient = command(viewer, "explain", *task, "--timeout", "1s")
    assert (impatient.status, impatient.err) == (1, "elbowroom: the diagnosis was not concluded within 1s\n")
    assert "Running." in impatient.out
    leave_own_log(world, logs / "orders-small.zstd", spark_id)
    replay.set_state(world.lab, world.name, "COMPLETED")
    world.api.call("DELETE", world.path)
    told = finished(waiting)
    assert (told.status, told.err) == (0, "")
    assert "Completed in" in told.out
    assert f"run_id={RUN_LABEL} try_number=1" in told.words
    assert "has the labels" in command(viewer, "explain", *task, "--try-number=2").refusal
    assert command(viewer, "history", f"Sales/{world.name}", "-ojson").json["jobs"][0]["runCount"] == 1


def test_an_id_that_no_label_can_hold_is_recorded_and_found(world, viewer):
    world.submit(annotations={"dag_id": world.name, "task_id": "größe", "run_id": RUN_ID})
    world.start()
    found = command(viewer, "explain", "--dag-id", world.name, "--task-id", "größe", "--run-id", RUN_ID, "-ojson").json
    assert found["metadata"]["labels"]["run_id"] == RUN_LABEL


def test_airflow_ids_stay_text_and_are_never_guessed(world, admin, add):
    for index in "01":
        add(f"part-{index}", labels={"dag_id": "d", "task_id": "t", "run_id": "r", "map_index": index})
    add("other", labels={"dag_id": "d", "task_id": "u", "run_id": "r"})

    def explain(*options):
        return command(admin, "explain", "-n", world.name, "-ojson", *options)

    assert "more than one task_id (t, u); choose with --task-id" in explain("--dag-id=d", "--run-id=r").refusal
    assert "choose with --map-index" in explain("--dag-id=d", "--task-id=t").refusal
    assert explain("--dag-id=d", "--task-id=t", "--map-index=0").json["spec"]["application"] == "part-0"
    assert "no diagnosis" in explain("--dag-id=d,task_id=u").refusal
    assert "--run-id is empty" in explain("--dag-id=d", "--task-id=u", "--run-id=").refusal
    for name in ("other,dag_id=d", "../sparkdiagnoses/other-d", "other?watch=true"):
        assert "no diagnosis" in explain(name).refusal


def test_it_says_why_an_application_has_no_diagnosis_of_its_present_attempt(world, admin):
    def explain(*options):
        return command(admin, "explain", world.name, "-n", "spark", *options)

    world.submit()
    assert "because the Spark operator has not submitted it" in explain().refusal
    assert "0 runs" in command(admin, "history", world.name, "-n", "spark").out
    world.finish(world.start(), None)
    assert "No task metrics are available to diagnose it" in explain().words
    assert "Missing evidence EventLog: " in explain().words
    world.api.call("DELETE", world.path)
    world.submit(suspend=True)
    assert "This diagnosis is from an earlier attempt" in explain().words
    assert "because it is suspended" in explain().words
    assert explain("--timeout=0.1s").status == 1


def test_top_ranks_running_applications_and_jobs_over_many_pages(world, admin, viewer, add, monkeypatch):
    monkeypatch.setattr(informer, "PAGE_SIZE", 7)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda day: add(f"daily-{day}", "daily", [("Spill", 10 + day), ("DataSkew", 5)]), range(20)))
    add("once", losses=[("CPUContention", 300)])
    add("old", losses=[("DataSkew", 9_000_000)], hours_ago=30)
    add("broken", phase="Failed")
    add("healthy")
    add("cleared", findings=[{"reason": "Spill", "lostSeconds": 99, "message": "", "advice": "", "state": "Withdrawn"}])
    top = command(admin, "top", "-n", world.name, "--since=24h", "-ojson").json
    assert [(one["job"], one["runs"], one["failed"], one["lostSeconds"], one["cause"]) for one in top["jobs"]] == [
        ("daily", 20, 0, 490, "Spill"),
        ("once", 1, 0, 300, "CPUContention"),
        ("broken", 1, 1, 0, None),
    ]
    assert (top["jobs"][0]["worst"], top["totals"]["diagnoses"]) == ("daily-19-d", 25)
    everywhere = command(admin, "top", "-A", "--limit=1")
    assert re.search(rf"{world.name} old 1 0 2500h DataSkew old-d \d+ more rows not shown", everywhere.words)

    world.submit()
    world.start()
    assert f"{world.name} Running" in finished(plugin(viewer, "top", "--limit=0")).words


def test_names_are_found_as_people_type_them(world, admin, add):
    add("nightly-etl-x7k2m9qa", "nightly-etl")
    for name in (" Nightly-ETL-x7k2m9qa ", "sparkapp/nightly-etl-x7k2m9qa", "Nightly_ETL"):
        assert command(admin, "explain", name, "-A").out.startswith(f"{world.name}/nightly-etl-x7k2m9qa: ")
        assert command(admin, "history", name, "-A").out.startswith(f"nightly-etl in {world.name}: 1 run.")
    for verb in ("explain", "history"):
        assert "Did you mean nightly-etl?" in command(admin, verb, "nigthly-etl", "-n", world.name).refusal
    assert "in the namespace default" in command(admin, "explain", "nightly-etl").refusal
    world.add_diagnosis("nightly-etl-x7k2m9qa")
    assert "more than one namespace" in command(admin, "explain", "nightly-etl-x7k2m9qa", "-A").refusal


def test_text_from_a_job_cannot_drive_the_terminal(world, admin, add):
    odd = "[bold]\x1b[2J\nFindings"
    add("odd", odd, findings=[{"reason": odd, "lostSeconds": 5, "message": odd, "advice": odd}])
    for arguments in (["explain", "odd"], ["top"], ["history", "odd"]):
        shown = command(admin, *arguments, "-n", world.name).out
        assert "\x1b" not in shown
        assert r"[bold]\x1b[2J\nFindings" in shown


def test_the_context_and_the_namespace_are_chosen_as_kubectl_chooses_them(world, admin, viewer, add, tmp_path):
    add("etl")
    mine = tmp_path / "mine"
    context = {"name": "mine", "context": {"cluster": "lab", "user": "lab", "namespace": world.name}}
    mine.write_text(json.dumps({"contexts": [context], "current-context": "mine"}))
    (tmp_path / "empty").touch()
    assert command(f"{tmp_path}/empty:{tmp_path}/absent:{mine}:{admin}", "explain", "etl").status == 0
    assert command(f"{admin}:{mine}", "explain", "etl").status == 2
    assert command(f"{admin}:{mine}", "explain", "etl", "--context", "mine").status == 0
    assert command(viewer, "explain", "etl", "-n", world.name, "--kubeconfig", admin).status == 0


def test_whatever_keeps_the_cluster_from_answering_gets_one_line(world, admin, viewer, tmp_path):
    def changed(cluster=None, user=None):
        config = json.loads(admin.read_text())
        config["clusters"][0]["cluster"] = cluster or config["clusters"][0]["cluster"]
        config["users"][0]["user"] = user or config["users"][0]["user"]
        return written(json.dumps(config))

    def written(text):
        (tmp_path / "config").write_text(text)
        return tmp_path / "config"

    def said(kubeconfig, *options):
        return command(kubeconfig, "top", *options).refusal

    assert "there is no kubeconfig at" in said(tmp_path / "absent")
    assert "hunter2" not in said(written("token: hunter2: ["))
    assert "cannot be used" in said(written("- a list"))
    assert 'no context "prod"; choose one of lab' in said(admin, "--context=prod")
    assert "cannot reach the API server at https://127" in said(changed({"server": f"https://127.0.0.1:{free_port()}"}))
    assert "certificate verify failed" in said(changed({"server": world.lab.layout.host_url}))
    web_page = f"http://127.0.0.1:{serve(world, lambda url: b'<html>')}"
    assert "is not a Kubernetes API server" in said(changed({"server": web_page}))
    assert "does not accept your credentials" in said(changed(user={"token": "expired"}))
    failing = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": sys.executable,
        "args": ["-c", "exit('SSO')"],
    }
    assert "credential plugin" in said(changed(user={"exec": failing}))
    assert "elbowroom-view in default" in said(viewer, "-n", "default")
    assert "use -n, not -A" in said(viewer, "-A")
    assert "is not a valid namespace name" in said(admin, "-n", "../nodes")

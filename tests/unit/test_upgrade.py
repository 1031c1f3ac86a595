"""What release 9ad592b stored opens whole. tests/operations/test_upgrade.py puts it on a real API server."""

import base64
import json
import os
import zlib

import msgspec
import pytest

from elbowroom.analysis.interference.detector import Detector
from elbowroom.api.diagnosis import SparkDiagnosis
from elbowroom.api.diagnosis_digest import decode_digest
from elbowroom.api.policy import SparkPolicy
from elbowroom.api.profile import SparkProfile, pack_profile
from elbowroom.api.summaries import DiagnosisSummary
from elbowroom.cli.traces import read_traces
from elbowroom.scheduling.admission.forecast import forecast_runtime
from elbowroom.simulation.trace import unpack_environment
from tests.builders import application
from tests.stored import STORED, lost_fields, stored_bytes, stored_objects

TRACES = sorted((STORED / "traces").iterdir())


@pytest.mark.parametrize(("kind", "count"), [(SparkPolicy, 1), (SparkProfile, 14), (SparkDiagnosis, 34)])
def test_objects_are_written_back_with_no_field_lost(kind, count):
    objects = stored_objects(kind.KIND.kind)

    written = [kind.model_validate_json(json.dumps(stored)).manifest() for stored in objects]

    assert len(objects) == count
    assert lost_fields(objects, written) == []


def test_the_caches_and_the_commands_read_every_diagnosis():
    for stored in stored_objects("SparkDiagnosis"):
        body = json.dumps(stored)
        views = decode_digest(body), msgspec.json.decode(body, type=DiagnosisSummary)
        assert [view.status.phase for view in views] == [stored["status"]["phase"]] * 2


def test_every_profile_with_a_model_predicts_its_latest_run():
    profiles = [stored for stored in stored_objects("SparkProfile") if "model" in stored["status"]]
    assert len(profiles) == 5
    for stored in profiles:
        latest = stored["status"]["runs"][-1]
        digest = pack_profile(json.dumps(stored).encode()).digest
        for spec in ({"executor": {"instances": latest["cores"]}}, {"dynamicAllocation": {"enabled": True}}):
            estimate = forecast_runtime(application(**spec), digest).estimate
            assert estimate.seconds == pytest.approx(latest["seconds"], rel=0.25)


def test_the_trace_in_each_diagnosis_opens_whole():
    diagnoses = map(SparkDiagnosis.model_validate, stored_objects("SparkDiagnosis"))
    kept = [diagnosis.status.trace for diagnosis in diagnoses if diagnosis.status.trace]
    assert len(kept) == 33
    for trace in kept:
        stored = json.loads(zlib.decompress(base64.b64decode(trace.data)))
        assert lost_fields(stored, json.loads(msgspec.json.encode(unpack_environment(trace)))) == []


def test_exported_traces_are_written_back_with_no_field_lost():
    written = json.loads(msgspec.json.encode(read_traces(TRACES)))

    assert len(written) == 16
    assert lost_fields([json.loads(stored_bytes(path)) for path in TRACES], written) == []


def test_simulate_uses_the_trace_that_has_its_executors_and_names_the_others(elbowroom):
    found = json.loads(elbowroom("simulate", STORED / "traces", "-o", "json").stdout)

    assert found["traces"]["runs"] == 1
    assert found["overall"]["meanSeconds"]["simulated"] == pytest.approx(71, abs=1)
    assert [run["reason"] for run in found["traces"]["skipped"]] == ["no executor's node was recorded"] * 15
    assert found["warnings"][0].startswith("Skipped 15 of 16 runs, because no executor's node was recorded: spark/")


def test_simulate_says_why_when_no_trace_has_its_executors(elbowroom):
    result = elbowroom("simulate", *(path for path in TRACES if "held" in path.name))

    assert result.returncode == 2
    assert "recorded none of their executor pods" in result.stderr


def test_a_retrained_detector_opens_whole_and_finds_contention(elbowroom, logs, tmp_path):
    def reasons(log):
        environment = os.environ | {"ELBOWROOM_DETECTOR": str(path)}
        findings = json.loads(elbowroom("diagnose", logs / log, "-o", "json", env=environment).stdout)["findings"]
        return [finding["reason"] for finding in findings]

    (path := tmp_path / "detector.json").write_bytes(stored := stored_bytes(STORED / "detector.json.zst"))

    written = msgspec.json.encode(msgspec.json.decode(stored, type=Detector))
    assert lost_fields(json.loads(stored), json.loads(written)) == []
    assert ["CPUContention" in reasons(log) for log in ("noisy.zstd", "clean.zstd")] == [True, False]

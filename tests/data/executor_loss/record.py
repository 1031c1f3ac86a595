"""Records what real Spark does when it loses an executor: `python -m tests.data.executor_loss.record [SCENARIO...]`."""

import json
import sys
import tempfile
from pathlib import Path

import zstandard

from lab import local_spark
from lab.programs import SPARK_3_VERSION, SPARK_VERSION

HERE = Path(__file__).parent
SCENARIOS = {
    SPARK_3_VERSION: (
        *("first_map_stage", "map_stage_after_a_finished_query", "salted_result_stage", "salted_map_stage", "collect"),
        *("file_write", "foreach", "barrier", "local_checkpoint", "one_task_failure_allowed"),
    ),
    SPARK_VERSION: ("salted_result_stage", "salted_map_stage", "collect", "file_write"),
}
SETTINGS = {"spark.ui.enabled": "true", "spark.ui.port": "0", "spark.executor.memory": "600m"}


def record(version, scenario):
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        local_spark.prepare_scratch(scratch, version)
        options = ["--master", "local-cluster[2,1,1024]", *local_spark.as_options(SETTINGS)]
        status, output = local_spark.submit(scratch, [*options, str(HERE / "job.py"), scenario], 400)
        assert status == 0, output[-4000:]
        recorded = json.loads((scratch / "recorded.json").read_text())
    replies = recorded["replies"]
    # The rest names the machine's folders.
    replies["environment"] = {
        part: [[name, value] for name, value in replies["environment"][part] if "/" not in value]
        for part in ("sparkProperties", "hadoopProperties")
    }
    for row in (*replies["stages"], *replies["jobs"]):
        row["name"], row["details"] = row["name"].replace(f"{HERE}/", ""), ""
    text = json.dumps(recorded).encode()
    (HERE / f"{scenario}-{version}.json.zst").write_bytes(zstandard.compress(text, 19))
    print(version, scenario, recorded["outcome"], flush=True)


if __name__ == "__main__":
    for version, scenarios in SCENARIOS.items():
        for scenario in scenarios:
            if scenario in sys.argv[1:] or not (sys.argv[1:] or (HERE / f"{scenario}-{version}.json.zst").exists()):
                record(version, scenario)

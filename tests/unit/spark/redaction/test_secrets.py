"""A secret is collected wherever a job states it.

The secret here is made of ordinary words, so it is masked only if it was collected.
"""

import json

import pytest
from msgspec.structs import replace

from elbowroom.analysis.failures.live import stuck_pods
from elbowroom.analysis.failures.pods import AttemptOutcome, ContainerExit, PodEvidence, StatusReason
from elbowroom.analysis.failures.root_cause import root_cause
from elbowroom.api.applications import apache
from elbowroom.api.conf.secrets import is_secret_name
from elbowroom.api.diagnosis import DiagnosisPhase, DiagnosisStatus
from elbowroom.controller import worker_tasks
from elbowroom.spark.eventlog.reader import read_run
from elbowroom.spark.redaction.redact import redact_run, redact_text
from elbowroom.spark.redaction.secrets import secrets_of
from tests.builders import START, application
from tests.paths import DATA
from tests.unit.analysis.failures.builders import failed_driver, pod
from tests.unit.cli.report.builders import Page

CASES = DATA / "cases/secrets"
CANARY = "Xq7madeUpValue"
SECRET = "open-the-gate"
MARKER = "*********(redacted)"
ERROR = f"java.sql.SQLException: Access denied for etl with {SECRET}"
SHOWN = "SQLException: Access denied for etl with ***."
ENV = {"env": [{"name": "DB_PASSWORD", "value": SECRET}]}


def failure_message(settings, run=None):
    pods = replace(failed_driver(f'Exception in thread "main" {ERROR}', exit=ContainerExit(1)), settings=settings)
    return root_cause(run, pods).message


def log_with(path, environment, *events):
    """The log of a job that failed with ERROR."""
    lines = (CASES / "java-option.log").read_text().replace(CANARY, SECRET).splitlines()
    lines[1] = json.dumps({"Event": "SparkListenerEnvironmentUpdate", "Spark Properties": {"a": "b"}} | environment)
    path.write_text("\n".join([*lines[:3], *map(json.dumps, events), *lines[3:]]) + "\n")
    return read_run(str(path))


def test_the_secret_would_be_shown_if_nothing_declared_it():
    assert SECRET in failure_message(application().diagnostic_settings)


@pytest.mark.parametrize(
    "spec",
    [
        {"sparkConf": {"spark.my.apiKey": SECRET}},
        {"sparkConf": {"spark.my.url": f"jdbc:sqlserver://db;user=etl;password={{{SECRET}}}"}},
        {"sparkConf": {"spark.driver.extraJavaOptions": f"-Xss4m -Ddb.password={SECRET} -Dx=1"}},
        {"sparkConf": {"spark.my.options": f'{{"client_secret": "{SECRET}"}}'}},
        {"sparkConf": {"spark.redaction.regex": "(?i)login", "spark.my.Login": SECRET}},
        {"sparkConf": {"spark.redaction.regex": "^LOGIN$"}, "driver": {"envVars": {"LOGIN": SECRET}}},
        {"sparkConf": {"spark.redaction.regex": "(?<!x)login", "spark.my.login": SECRET}},
        {"sparkConf": {"spark.redaction.string.regex": r"open-\w+-\w+"}},
        {"hadoopConf": {"fs.azure.account.key.acme.dfs.core.windows.net": SECRET}},
        {"arguments": ["--db-password", SECRET]},
        {"arguments": [f"--token={SECRET}"]},
        {"arguments": ["-p", SECRET]},
        {"arguments": [f"postgres://etl:{SECRET.replace('-', '%2D')}@db/sales"]},
        {"mainApplicationFile": f"https://{SECRET}@git.example.com/job.py"},
        {"deps": {"jars": [f"https://acme.example.com/a.jar?sig={SECRET}"]}},
        {"driver": {"javaOptions": f'-Dvault.token="{SECRET}"'}},
        {"driver": {"annotations": {"example.com/api-key": SECRET}}},
        {"driver": ENV},
        {"driver": {"env": [{"name": "DATABASE_URL", "value": f"mysql://etl:{SECRET}@db"}]}},
        {"executor": {"sidecars": [ENV]}},
        {"executor": {"initContainers": [{"command": ["sh", "-c", f"fetch --user etl:{SECRET} x"]}]}},
        {"executor": {"template": {"spec": {"containers": [ENV, {"env": [{"name": "DB_PASSWORD", "value": "b"}]}]}}}},
        {"driver": {"template": {"spec": {"initContainers": [{"args": ["--secret", SECRET]}]}}}},
    ],
    ids=str,
)
def test_a_secret_in_kubeflows_manifest_is_masked(spec):
    assert SHOWN in failure_message(application(**spec).diagnostic_settings)


@pytest.mark.parametrize(
    "spec",
    [
        {"sparkConf": {"spark.kubernetes.driverEnv.DB_PASS": SECRET}},
        {"driverArgs": ["--password", SECRET]},
        {"jars": "local:///a.jar", "files": f"a.txt,https://etl:{SECRET}@example.com/b.txt"},
        {"driverSpec": {"podTemplateSpec": {"spec": {"containers": [ENV]}}}},
        {"executorSpec": {"podTemplateSpec": {"spec": {"initContainers": [ENV]}}}},
        {"configMapSpecs": [{"data": {"app.yaml": f"db:\n  password: {SECRET}\n"}}]},
    ],
    ids=str,
)
def test_a_secret_in_apaches_manifest_is_masked(spec):
    assert SHOWN in failure_message(
        apache.read_application({"metadata": {"name": "etl"}, "spec": spec}).diagnostic_settings
    )


@pytest.mark.parametrize(
    "environment",
    [
        {"Spark Properties": {"spark.executor.extraJavaOptions": f"-Ddb.password={SECRET}"}},
        {"Spark Properties": {"spark.redaction.string.regex": "open-.*"}},
        {"Hadoop Properties": {"fs.azure.account.key.acme.blob.core.windows.net": SECRET}},
        {"System Properties": {"db.pwd": SECRET}},
        {"System Properties": {"sun.java.command": f"SparkSubmit --class Job job.jar --api-key {SECRET} --day 3"}},
    ],
    ids=str,
)
def test_a_secret_in_an_event_log_is_masked(tmp_path, environment):
    assert SHOWN in root_cause(log_with(tmp_path / "log", environment), PodEvidence()).message


def test_a_secret_that_the_job_set_in_code_is_masked(tmp_path):
    start = {"Event": "org.apache.spark.sql.execution.ui.SparkListenerSQLExecutionStart", "executionId": 0, "time": 1}
    run = log_with(tmp_path / "log", {}, start | {"modifiedConfigs": {"spark.my.pwd": SECRET}})
    assert SHOWN in root_cause(run, PodEvidence()).message


@pytest.mark.parametrize("logged", [MARKER, "changed-in-code"])
def test_the_logs_value_does_not_displace_the_manifests(tmp_path, logged):
    run = log_with(tmp_path / "log", {"Spark Properties": {"spark.my.password": logged}})
    settings = application(sparkConf={"spark.my.password": SECRET}).diagnostic_settings
    assert SHOWN in root_cause(run, PodEvidence(outcome=AttemptOutcome.FAILED, settings=settings)).message


def test_the_manifests_secrets_leave_stage_names_too(tmp_path):
    run = log_with(tmp_path / "log", {})
    run.stages[0].name = f"load with {SECRET}"
    redact_run(run, application(driver=ENV).diagnostic_settings)
    assert run.stages[0].name == "load with ***"


def test_a_pods_message_and_the_operators_error_are_quoted():
    waiting = pod(started=None, waiting=StatusReason("CreateContainerError", f"bad value {CANARY}"))
    assert (
        "CreateContainerError: bad value ***." in stuck_pods(PodEvidence(until=START + 900, driver=waiting), 10).message
    )
    error = f"failed to run spark-submit: Error: unknown option {SECRET} {CANARY}"
    rejected = replace(application(driver=ENV), failure=error)
    pods = PodEvidence(outcome=AttemptOutcome.FAILED, operator_error=error, settings=rejected.diagnostic_settings)
    assert "Error: unknown option ***. The run" in root_cause(None, pods).message


def test_the_controllers_log_does_not_repeat_a_value(monkeypatch, caplog):
    monkeypatch.setattr(worker_tasks, "diagnose", lambda *_, **__: float(CANARY))
    worker_tasks.with_diagnosis(DiagnosisStatus(phase=DiagnosisPhase.FAILED), PodEvidence())
    assert "ValueError: could not convert string to float: '***'" in caplog.text
    assert CANARY not in caplog.text


def test_a_token_in_the_event_log_directory_is_not_kept():
    settings = {"spark.eventLog.enabled": "true", "spark.eventLog.dir": f"https://{CANARY}@logs.example.com/a"}
    assert application(sparkConf=settings).event_log_directory == "https://logs.example.com/a"


def test_the_name_of_a_kubernetes_secret_is_no_secret():
    settings = {"spark.kubernetes.driver.secretKeyRef.DB_PASSWORD": "orders:password", "spark.my.secretName": "orders"}
    assert secrets_of(settings).values == ()


@pytest.mark.parametrize("pattern", ["(a+)+$", "(a|aa)*b", "(.*a){30}b"])
def test_a_regex_that_would_backtrack_for_years_is_matched_correctly(pattern):
    text = "a" * 500 + "!"
    secrets = secrets_of({"spark.redaction.regex": pattern, "spark.redaction.string.regex": pattern, "x": text})
    assert text not in secrets.values
    assert not secrets.is_sensitive(text)
    assert secrets.is_sensitive("a" * 30 + "ba")


@pytest.mark.parametrize("pattern", ["((a{99}){99}){99}", "a{999}{999}", r"(a)\1", "(?=a)b", "(", "a|" * 9999])
def test_a_regex_that_cannot_be_matched_safely_hides_the_whole_message(pattern):
    secrets = secrets_of({"spark.redaction.string.regex": pattern})
    assert redact_text("IOException: the disk failed", secrets) == "IOException: ***"


def test_a_match_of_several_words_is_hidden_whole():
    secrets = secrets_of({"spark.redaction.string.regex": "open the gate"})
    assert redact_text("IOException: said open the gate twice", secrets) == "IOException: ***"


@pytest.mark.parametrize("case", sorted(CASES.iterdir()), ids=lambda path: path.stem)
def test_a_reported_leak_is_closed_and_the_exception_is_still_named(case):
    message = root_cause(read_run(str(case)), PodEvidence()).message
    assert CANARY not in message
    assert "Exception: " in message


@pytest.fixture(scope="module")
def leaky_log(tmp_path_factory):
    """A run with the canary in every free text of its log."""
    text = (CASES / "row-value.log").read_text()
    text = text.replace("collect at Job.scala:1", f"load {CANARY}").replace("MapPartitionsRDD", f"Filter {CANARY}")
    events = [json.loads(line) for line in text.splitlines()]
    events[1]["Spark Properties"] |= {"spark.my.login": CANARY}
    events[2]["App Name"] = f"etl --password {CANARY}"
    events[4]["Properties"] = {"spark.sql.execution.id": "0"}
    query = {"Event": "org.apache.spark.sql.execution.ui.SparkListenerSQLExecutionStart", "executionId": 0}
    events.insert(4, query | {"time": 1800000009000, "description": f"select * from t where a = '{CANARY}'"})
    removal = {"Event": "SparkListenerExecutorRemoved", "Timestamp": 1800000110001, "Executor ID": "1"}
    events.insert(-1, removal | {"Removed Reason": f"lost with {CANARY}"})
    path = tmp_path_factory.mktemp("leaky") / "log"
    path.write_text("".join(json.dumps(event) + "\n" for event in events))
    return path


@pytest.mark.parametrize("output", ["text", "json"])
@pytest.mark.parametrize("command", ["diagnose", "bottlenecks", "compare", "advise"])
def test_no_command_prints_the_canary(elbowroom, leaky_log, command, output):
    result = elbowroom(command, leaky_log, *([CASES / "yaml.log"] if command == "compare" else []), "-o", output)
    assert result.returncode == 0
    assert CANARY.lower() not in (result.stdout + result.stderr).lower()


def test_the_report_does_not_hold_the_canary(elbowroom, leaky_log, tmp_path):
    result = elbowroom("report", leaky_log, "-o", tmp_path / "page.html", "-o", "json")
    html = (tmp_path / "page.html").read_text()
    assert "CAST_INVALID_INPUT" in Page(html).data["bars"]["errors"][1]
    assert CANARY not in result.stdout + html + json.dumps(Page(html).data)


SETTINGS = {
    "spark.executorEnv.DB_PASSWORD": " s3cr3t-value ",
    "spark.hadoop.fs.s3a.aws.credentials.provider": "org.example.Provider",
    "spark.authenticate.secret": "true",
    "spark.my.privateKey": "first line\n  second line",
}


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("login s3cr3t-value refused", "login *** refused"),
        ("jdbc:oracle:thin:scott/tiger@db:1521", "jdbc:oracle:thin:scott/***@db:1521"),
        ("postgresql://ann:p@ss@db/x", "postgresql://ann:***@db/x"),
        ("Authorization: Bearer xyz, sent", "Authorization: Bearer ***, sent"),
        ("password: hunter2 and DB_PASS = hunter2", "password: *** and DB_PASS = ***"),
        ("CREATE USER ann IDENTIFIED BY 'x'", "CREATE USER ann IDENTIFIED BY ***"),
        ("cannot parse first line second line", "cannot parse ***"),
        ("s3a://AKIA:ab/cd+ef@bucket/x", "s3a://AKIA:***@bucket/x"),
        ("jdbc:sqlserver://db;user=ann;Password=p4ss;x=1", "jdbc:sqlserver://db;user=ann;Password=***;x=1"),
        ("https://a.example/b?sv=1&sig=abc%3D", "https://a.example/b?sv=1&sig=***"),
        ("OPTIONS (user 'ann', password 'a b')", "OPTIONS (user 'ann', password ***)"),
        ("""{"api_key": "abc", 'token' = 'cut of""", """{"api_key": ***, 'token' = ***"""),
    ],
)
def test_a_secret_is_masked(text, shown):
    assert secrets_of(SETTINGS).masked(text) == secrets_of(SETTINGS).masked(shown) == shown


@pytest.mark.parametrize(
    "text",
    [
        "Unexpected token: true, in org.example.Provider",
        "bypass=true for the bearer of jdbc:oracle:thin:@db:1521/x",
        "password authentication failed for user 'ann'",
        "abfss://container@account/x and hdfs://host:8020/ann@corp",
    ],
)
def test_other_text_is_left_alone(text):
    assert secrets_of(SETTINGS).masked(text) == text


def test_a_setting_is_secret_by_its_name():
    secret = ["spark.hadoop.fs.azure.sas.logs.acme", "spark.executorEnv.DB_PASS", "spark.hadoop.fs.s3a.encryption.key"]
    plain = ["spark.shuffle.sort.bypassMergeThreshold", "spark.authenticate.secret.file", "spark.executor.memory"]
    assert list(filter(is_secret_name, secret + plain)) == secret

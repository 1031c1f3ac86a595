import pytest

from elbowroom.api.conf.secrets import is_secret_name
from elbowroom.spark.redaction.secrets import secrets_of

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

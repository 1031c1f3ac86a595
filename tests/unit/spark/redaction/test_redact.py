"""Error text keeps what identifies the error, and loses credentials and row values that no setting declares."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from elbowroom.spark.redaction.redact import redact_label, redact_text
from elbowroom.spark.redaction.secrets import Secrets

NO_SECRETS = Secrets()
CREDENTIALS = [
    "Xq7madeUpValue",
    "zanzibarquokka",
    "Tr0ub4dor&3xyz",
    "9f8e7d6c5b4a39281706f5e4d3c2b1a0",
    "wJalrXUtnFEMI/K7MDENG+bPxRfiCYzz==",
    "eyJhbGciOiJub25lIn0.eyJzdWIiOiJhbm4ifQ.c2lnbmVk",
    "p@ss;w0rd#Quokka",
    "AKIAQWZX7PLMN4RSTUVK",
]
ROW_VALUES = [
    "Xq7madeUpValue",
    "Marisol Okonkwo",
    "marisol.okonkwo@quokka.com",
    "078-05-1120",
    "4111 1111 1111 1111",
    "4929123456781234",
    "83412.75",
    "1984-03-27",
    "+44 7700 900123",
    "O'Quokka",
    "DE89370400440532013000",
    "Müller-Lüdenscheidt",
    "203.0.113.77",
]
CREDENTIAL_FORMS = """
SQLException: Login failed. Connection string: Server=db;Uid=etl;Pwd=§;Encrypt=yes
OperationalError: could not connect: host=db dbname=sales user=etl password=§ sslmode=require
MongoTimeoutException: no server in mongodb+srv://etl:§@cluster0.example.net/sales?retryWrites=true
RedisConnectionException: Unable to connect to redis://:§@cache:6379/0
SQLRecoverableException: IO Error for jdbc:oracle:thin:scott/§@//db:1521/orcl
SnowflakeSQLException: jdbc:snowflake://acme.example.com/?user=etl&private_key_file_pwd=§
SQLException: jdbc:db2://db:50000/sales:user=etl;password=§;
SQLException: jdbc:teradata://db/USER=etl,PASSWORD=§
HTTPError: 403 Client Error: Forbidden for url: https://api.example.com/v1/orders?api_key=§&page=2
HTTPError: 404 for https://hooks.example.com/services/T01/B02/§
HTTPError: 401 for https://api.example.com/bot§/sendMessage
IOException: GET https://app.example.com/callback#access_token=§ failed
MaxRetryError: HTTPSConnectionPool(host='api.example.com', port=443): Max retries exceeded with url: /v1/x?key=§
AbfsRestOperationException: HEAD https://acme.dfs.example.net/c/p?sv=2022&sig=§, 403
IllegalArgumentException: DefaultEndpointsProtocol=https;AccountName=acme;AccountKey=§
KafkaException: PlainLoginModule required username="etl" password="§";
IllegalArgumentException: JAAS config entry not terminated by semi-colon near §
CalledProcessError: Command '['curl', '-u', 'etl:§', 'https://example.com']' returned non-zero exit status 22.
IOException: mysql -uetl -p§ sales exited with 1
IOException: sshpass -p § ssh etl@host failed
IOException: PGPASSWORD=§ psql failed
InvalidHeader: Invalid leading whitespace in header value: 'Bearer §'
RuntimeError: request had Authorization: Basic § and was refused
RuntimeError: X-Api-Key: § was refused
RuntimeError: Cookie: session=§; Path=/
RuntimeError: headers {'X-Auth': '§', 'Accept': 'text/csv'}
JsonParseException: Unexpected end at [Source: (String)"{"clientSecret":"§"; line: 1, column: 40]
SAXParseException: bad element <password>§</password>
ScannerError: while scanning db_pass: § in config.yaml
ConfigException: Config(SimpleConfigObject({"db":{"pw":"§"}})) has no such key
MatchError: DbConfig(db,5432,etl,§) (of class com.shop.DbConfig)
MatchError: Some(§)
IllegalStateException: Credentials[user=etl, secret=§] expired
IllegalStateException: options (user,etl),(password,§) are invalid
AuthenticationError: Incorrect API key provided: §. You can find your key in the console.
AmazonS3Exception: The key § does not exist in our records. (Service: Amazon S3; Status Code: 403)
IllegalArgumentException: Illegal base64 character in §
IllegalArgumentException: § is not a valid token
RuntimeException: tried etl/§ and etl:§ without success
RuntimeException: la contraseña § no es válida
URISyntaxException: Illegal character in authority at index 6: s3a://etl:§@bucket/in
ParseException: Syntax error at or near '§'. SQLSTATE: 42601
SQLSyntaxErrorException: ALTER USER etl IDENTIFIED BY § failed
ValueError: -----BEGIN PRIVATE KEY----- § -----END PRIVATE KEY----- cannot be parsed
TypeError: connect(host='db', passwd=b'§') failed
Error: Unrecognized option: -Dvault.approle=§
fatal: could not read from ftp://etl:§@files.example.com
OSError: cannot use `§` as the password
OSError: cannot open /run/creds?§
ConnectException: amqp://etl:§@mq:5672/vhost and amqp://§@mq
IOException: https://etl:§ is not a URL
IOException: Server returned HTTP response code: 401 for URL: https://§:x-oauth-basic@git.example.com/a.git
SQLException: jdbc:hive2://hive:10000/default;principal=etl;ssl=true;trustStorePassword=§
SQLException: jdbc:mysql://(host=db,user=etl,password=§)/sales
SQLException: jdbc:mysql://address=(host=db)(password=§)/sales
IllegalArgumentException: spark.myapp.login should be boolean, but was §
IllegalArgumentException: spark.myapp.login=§ is invalid
IllegalArgumentException: fs.azure.account.key.acme.dfs.core.windows.net § is invalid
LoginException: bind failed for cn=etl,dc=corp with §
RuntimeError: user etl (§) was refused
RuntimeError: %22password%22%3A%22§%22
RuntimeError: {\\"password\\": \\"§\\"}
RuntimeError: environment: DB_HOST=db DB_LOGIN=§ HOME=/
error: unrecognized arguments: --login §
error: argument --port: invalid int value: '§'
sh: 1: export: §: bad variable name
"""
ROW_FORMS = """
NumberFormatException: For input string: "§"
SparkDateTimeException: [CANNOT_PARSE_TIMESTAMP] Text '§' could not be parsed at index 0
SparkException: [MALFORMED_RECORD_IN_PARSING] Malformed records are detected in record parsing: [17,§,null].
BadRecordException: Malformed CSV record: 17,§,active
SparkRuntimeException: [DUPLICATED_MAP_KEY] Duplicate map key § was found, please check the input data.
SparkArithmeticException: [CAST_OVERFLOW] The value § of the type "BIGINT" cannot be cast to "INT"
SparkRuntimeException: [USER_RAISED_EXCEPTION] bad customer § SQLSTATE: P0001
PSQLException: ERROR: duplicate key value violates unique constraint "pk" Detail: Key (email)=(§) already exists.
PSQLException: ERROR: null value violates not-null constraint Detail: Failing row contains (7, §, null).
BatchUpdateException: Batch entry 0 INSERT INTO people VALUES (7,'§') was aborted
SQLIntegrityConstraintViolationException: Duplicate entry '§' for key 'PRIMARY'
SQLServerException: Cannot insert duplicate key in object 'dbo.people'. The duplicate key value is (§).
SQLServerException: String or binary data would be truncated. Truncated value: '§'.
DeltaInvariantViolationException: CHECK constraint adult violated by row with values: - name : §
MatchError: [7,§] (of class org.apache.spark.sql.catalyst.expressions.GenericRowWithSchema)
MatchError: § (of class java.lang.String)
NoSuchElementException: key not found: §
IllegalArgumentException: requirement failed: unknown customer §
IllegalArgumentException: No enum constant for §
JsonParseException: Unrecognized token '§': was expecting a value
TextParsingException: Length of parsed input exceeds the maximum. Parsed content: §
KeyError: '§'
KeyError: §
KeyError: ('§', 3)
ValueError: could not convert string to float: '§'
ValueError: time data '§' does not match format '%Y'
ValueError: bad row Row(id=7, name='§')
PySparkTypeError: field age: LongType() can not accept object '§' in type <class 'str'>.
ArrowInvalid: Could not convert § with type str: tried to convert to int64
ValidationError: 1 validation error [type=int_parsing, input_value='§', input_type=str]
AssertionError: expected § but got 3
AssertionError: § != 0
UnicodeDecodeError: cannot decode b'§'
Exception: §
Exception: no account for § in the ledger
Exception: name=§, plan=gold
Exception: 7|§|active
Exception: customer “§” is blocked
Exception: cannot parse "§
Exception: lookup of <§> failed
FileNotFoundException: s3a://lake/people/name=§/part-0.parquet
HTTPError: 404 Not Found for https://crm.example.com/customers/§
DataTruncation: Incorrect integer value: § for column 'age' at row 1
InvalidFormatException: Cannot deserialize value of type `int` from String "§": not a valid value
AvroTypeException: Found §, expecting union
SerializationException: Error deserializing key/value § for partition orders-3 at offset 17
SparkUpgradeException: Fail to parse '§' in the new parser.
RuntimeException: java.lang.String is not a valid external type: §
DateTimeParseException: Invalid date §T00:00
decimal.InvalidOperation: [§]
IndexError: row 7\t§\tactive is too short
ValueError: balance of § exceeds the limit
ValueError: verification code § was wrong
ValueError: 0 § Name: who, dtype: object
ValueError: Length mismatch: array(['§'], dtype=object)
ValueError: first='a', second='§' differ
ValueError: the customers' list lacks '§'
ValueError: § is too old
"""
USEFUL = """
ClassNotFoundException: Class org.apache.hadoop.fs.s3a.S3AFileSystem not found
NoClassDefFoundError: com/amazonaws/AmazonClientException
ClassCastException: class java.lang.Long cannot be cast to class com.shop.Invoice
UnknownHostException: kubernetes.default.svc: Name or service not known
UnknownHostException: warehouse-pg
PSQLException: Connection to billing-db.prod.internal:5432 refused.
ConnectException: Failed to connect to /10.2.3.4:7078
SQLException: No suitable driver found for jdbc:postgresql://db.example.com:5432/sales
SQLException: ORA-01017: invalid username/password; logon denied
AnalysisException: [PATH_NOT_FOUND] Path does not exist: s3a://acme-lake/raw/dt=2026-01-31. SQLSTATE: 42K03
AnalysisException: [TABLE_OR_VIEW_NOT_FOUND] The table or view `sales`.`refunds_v2` cannot be found.
AnalysisException: [UNRESOLVED_COLUMN.WITH_SUGGESTION] A column with name `amt` cannot be resolved. [`amount`, `sku`]
SparkArithmeticException: [DIVIDE_BY_ZERO] Division by zero. If necessary set "spark.sql.ansi.enabled" to "false"
ModuleNotFoundError: No module named 'great_expectations'
AttributeError: 'NoneType' object has no attribute 'strip'
NameError: name 'sqlctx' is not defined
TypeError: unsupported operand type(s) for +: 'int' and 'str'
FileNotFoundError: [Errno 2] No such file or directory: '/opt/app/conf/prod.yaml'
KeyError: 'DB_HOST'
FileNotFoundException: File file:/tmp/spark-events does not exist
AbfsRestOperationException: Operation failed for abfss://raw@acme.dfs.core.windows.net/orders
IllegalArgumentException: System memory 259522560 must be at least 471859200.
Serialized task 8:0 was 200000000 bytes, which exceeds max allowed: spark.rpc.message.maxSize (134217728 bytes).
Total size of serialized results of 12 tasks (8.9 MiB) is bigger than spark.driver.maxResultSize (8.0 MiB)
TimeoutException: Futures timed out after [300 seconds]
AmazonS3Exception: Access Denied (Service: Amazon S3; Status Code: 403; Error Code: AccessDenied)
SdkClientException: Unable to load AWS credentials from any provider in the chain
ExpiredTokenException: The security token included in the request is expired
CelebornIOException: Register shuffle failed for shuffle 2, reason: RESERVE_SLOTS_FAILED
SSLHandshakeException: PKIX path building failed: unable to find valid certification path to requested target
User "system:serviceaccount:sales:default" cannot get resource "pods"
exceeded quota: team-a, requested: limits.cpu=4, used: limits.cpu=30, limited: limits.cpu=32
0/12 nodes are available: 3 Insufficient nvidia.com/gpu, 9 node(s) had untolerated taint {dedicated: infra}
CreateContainerConfigError: secret "warehouse-login" not found
ErrImagePull: failed to pull image "registry.example.com/etl/spark:3.5.6": not found
/opt/entrypoint.sh: line 128: driver-py: command not found
exec: "/opt/entrypoint.sh": permission denied
The executor with id 7 exited with exit code 137(SIGKILL, possible container OOM).
Container killed by YARN for exceeding memory limits. 5.5 GB of 5.5 GB physical memory used
The node had condition: [DiskPressure]
"""


def leaks(form, values):
    """The quoted texts in which any telling part of the value is left."""
    shown = {value: redact_text(form.replace("§", value), NO_SECRETS) for value in values}
    parts = {value: [part for part in re.findall(r"\w{3,}", value) if part not in form] for value in values}
    return [shown[value] for value in values if any(part in shown[value] for part in parts[value])]


@pytest.mark.parametrize("form", CREDENTIAL_FORMS.strip().splitlines())
def test_a_credential_is_dropped(form):
    assert leaks(form, CREDENTIALS) == []


@pytest.mark.parametrize("form", ROW_FORMS.strip().splitlines())
def test_a_row_value_is_dropped(form):
    assert leaks(form, ROW_VALUES) == []


@pytest.mark.parametrize("text", USEFUL.strip().splitlines())
def test_what_identifies_an_error_is_kept(text):
    assert redact_text(text, NO_SECRETS) == text


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("login with password: open the gate, user: x", "login with password: ***, user: ***"),
        ("loader --token admin exited with 1", "loader --token *** exited with 1"),
        ("refused my-secret-value for the job", "refused *** for the job"),
        ("The value 'active' is invalid", "The value '***' is invalid"),
        ("status=active and age 47", "status=*** and age ***"),
        ("no match for Mark Okonkwo here", "no match for *** here"),
        ("GET https://ann:x@api.example.com:8443/v1/users/77?a=b", "GET https://api.example.com:8443/v1/users/***"),
    ],
)
def test_ordinary_words_are_dropped_where_they_are_values(text, shown):
    assert redact_text(text, NO_SECRETS) == shown


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("collect at /opt/app/refunds.py:12", "collect at /opt/app/refunds.py:12"),
        ("save at <console>:3", "save at <console>:3"),
        ("export for Marisol Okonkwo", "export for ***"),
        (
            "SELECT sku, sum(amt) FROM refunds r -- for Marisol\nWHERE r.who = 'it''s me' AND ssn = 78051120",
            "SELECT sku, sum(amt) FROM refunds r WHERE r.who = '***' AND ssn = ***",
        ),
        (
            "select a from t where who like'Marisol Ana Okonkwo%'and born=date'1984-03-27'",
            "select a from t where who like '***' and born=date '***'",
        ),
        ("select a||'Dear Marisol Okonkwo' from t", "select *** '***' from t"),
        ('insert into crm.people values (7, "Marisol", 1.5)', 'insert into crm.people values (***, "***", ***)'),
        ("select a from t where b in (select max(c) from u)", "select a from t where b in (select max(c) from u)"),
    ],
)
def test_a_label_keeps_call_sites_and_sql_identifiers(text, shown):
    assert redact_label(text, NO_SECRETS) == redact_label(shown, NO_SECRETS) == shown


SURROUNDINGS = st.lists(
    st.sampled_from(
        [*"'\"`()[]{}<>=:;,./\\@?#&- ", "://", "class ", "file ", "host ", "https", "s3a", "spark.", "at "]
    ),
    max_size=8,
).map("".join)


@given(SURROUNDINGS, SURROUNDINGS)
def test_a_random_looking_value_is_dropped_whatever_surrounds_it(before, after):
    for quote in (redact_text, redact_label):
        assert "madeUp" not in quote(f"{before}Xq7madeUpValue{after}", NO_SECRETS)


@given(st.text())
def test_any_text_becomes_one_line(text):
    assert "\n" not in redact_text(text, NO_SECRETS) + redact_label(text, NO_SECRETS)

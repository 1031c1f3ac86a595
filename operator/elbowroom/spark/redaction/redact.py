"""Redacts text that a job or the cluster wrote, so that it holds no secrets and no row values.

All such text passes through here before it is shown or stored. The text is split into tokens, and a token is kept only
if it is of a kind that identifies an error: an ordinary word, a class, an error code, a setting, a measurement, a
location, or a name that the preceding word introduces as one. Everything else is masked, so a form that nobody foresaw
is masked too.
"""

import re
from functools import lru_cache

from msgspec.structs import replace

from elbowroom.api.conf.properties import SparkConf
from elbowroom.api.conf.secrets import PASSWORD_WORDS, SECRET_WORDS
from elbowroom.spark.redaction.locations import is_name, redact_location, redact_name
from elbowroom.spark.redaction.secrets import MASK, Secrets, secrets_of_run
from elbowroom.spark.redaction.vocabulary import is_made_of_words, is_word
from elbowroom.spark.run import PlanNode, Run
from elbowroom.spark.stage_names import name_work

_MAX_LENGTH = 2000
_MAX_NAME_LENGTH = 200
_CONTEXT_LENGTH = 60
_BOOLEANS = ("true", "false")

_TOKEN = re.compile(
    r"""
      (?P<literal> (?<!\w)[bruNXE]? (?P<mark>['"`]) (?P<content>(?:\\.|.)*?) (?:(?P=mark)(?!\w)|$)
                 | [\u2018\u201c\u00ab] .*? (?:[\u2019\u201d\u00bb](?!\w)|$) )
    | (?P<group> \{[^{}'"]*\} | \{(?:.*\}|.*) | \[[^\[\]]*\] | \[(?:.*\]|.*) | <[\w:]+[^<>]*>.*</[\w:]+>
               | (?<=[A-Za-z=])\((?!s?\))(?:[^()]*\)|.*\)|.*) | \((?:[^\s(),]+(?:\ [^\s(),]+)?,\ ?){2,}+[^()]*\)? )
    | (?P<location> (?:(?i:jdbc):|(?:[A-Za-z][A-Za-z\d+.-]{0,20}:){1,3}/|(?<![\w*)\]])\.{0,2}/(?=[\w.*]))
                    (?:\{[^}]*\}|\S)*? (?=[.,:;)\]'"]*(?:\s|$)) )
    | (?P<word> -?\d+(?:[\ ,:]\d+)++(?![\w./-]) | [^\s()\[\]{}<>,;:="`]+? (?=[.!?']*(?:[\s()\[\]{}<>,;:="`]|$)) )
    """,
    re.VERBOSE | re.DOTALL,
)


def _after(words: str, separator: str = r":? ") -> re.Pattern[str]:
    """Matches the text before a token if it ends in one of these words."""
    return re.compile(rf"(?:{words}){separator}$", re.IGNORECASE)


# What the words before a token say about it.
_ASSIGNED = r"""['"]? ?(?:=>?|->) ?"""
_BEFORE_PASSWORD = _after(
    rf"(?:{PASSWORD_WORDS})['\"]? ?: ?|(?:{SECRET_WORDS})[\w.-]*{_ASSIGNED}|identified by |authorization: ?", ""
)
_BEFORE_OPTION_VALUE = _after(rf"(?<!\S)-(?:[\w.-]*(?:{SECRET_WORDS})[\w.-]*|[pu])|bearer", " +")
_BEFORE_CREDENTIAL = _after(rf"(?:{SECRET_WORDS}|\bkey)s?(?: is| was| of)?", r"""['"]?(?: ?: ?| )""")
_DATA_WORDS = (
    r"(?<!null )\b(?:values?|string|input|literal|key|row|record|entry|text|data|line|content|body|payload|float|user)"
)
_BEFORE_DATA = _after(rf"{_DATA_WORDS}(?: is| was)?: ?|(?:row contains|values|parameters:) (?=$)", "")
_BEFORE_DATA_LITERAL = _after(rf"{_DATA_WORDS}|base \d+|near|parse|convert")
_BEFORE_ASSIGNED = _after(_ASSIGNED, "")
_BEFORE_AMOUNT = _after(r"\b(?:spark\.[\w.]+|cpu|memory|pods|storage|gpu|port|errno|error|status|code|timeout)", "=")
_BEFORE_HOST = _after(r"\b(?:host|hostname|server|UnknownHostException)", "(?::? |=)")
_BEFORE_NAME = _after(
    r"\b(?:class|module|named|attribute|function|method|keyword argument|arguments?(?=:)|option|setting|property|config"
    r"|column|field|table|view|relation|schema|database|catalog|constraint|topic|bucket|scheme|data source|provider"
    r"|file|directory|path|exec|image|reference|volume|pods?|container|container name|node|namespace|service ?account"
    r"|configmap|persistentvolumeclaims?|resource|API group|quota|taint|tainted|import name|view not found"
    r"|ClassNotFoundException|NoClassDefFoundError|NoSuch(?:Method|Field)(?:Error|Exception))"
)
_AFTER_NAME = re.compile(r" (?:is not defined|object (?:has no|is not|does not))|: (?:command )?not found")
_IN_IDENTIFIER = re.compile(r"(?:`\.|\bname )\0|\0\.`")  # The NUL stands for the token.
_BEFORE_NUMBER = _after(
    r"\b(?:(?:exit|error|status|return|response|with|vendor) ?code|status|errno|signal|exited with"
    r"|port|line|pos|position|offset|stage|task|tid|job|executor|attempt"
    r"|executor with id|shuffle|partition|batch|version|python|java|spark|scala|base|least|most|memory|size|length"
    r"|limit|index|http|returned|failures|max|maximum|minimum)",
    r"(?::? | \()",
)
_AFTER_NUMBER = re.compile(
    r" ?(?:(?:[kmgtp]i?)?b|bytes?|ms|s|secs?|(?:milli)?seconds?|minutes?|hours?|times|tasks?|nodes?|rows|records|files"
    r"|columns|fields|partitions|executors|attempts|retries|cores|paths|arguments?|positional|insufficient|more)\b",
    re.IGNORECASE,
)

# What a token's own form says about it.
_EXCEPTION = re.compile(r"(?:[a-z_][a-z\d_]*\.)*[A-Z][\w$]*(?:Exception|Error|Warning)")
_CLASS = re.compile(
    rf"{_EXCEPTION.pattern}|(?:[a-z][a-z\d_]*\.){{2,}}[A-Z][\w$.]*|(?:org|com|java|javax|scala|io)[./][\w$./]+"
)
_SETTING = re.compile(r"(?:-D)?(?:spark|fs|dfs|hive|hadoop|mapreduce|yarn|kafka|parquet|delta|spec)\.[\w.-]+")
_FILE = re.compile(r"[^/]+\.(?:py|scala|java|jar|zip|sh|so|sql|xml|conf|ya?ml|properties|json|csv|parquet|orc|avro)")
_KNOWN_HOST = re.compile(
    r"(?:[a-z\d-]+\.)+(?:com|net|org|io|sh|dev|cloud|svc|local|internal|corp|example)(?:/[a-z\d./-]+)?"
    r"|(?:10|127|192\.168|172\.(?:1[6-9]|2\d|3[01]))(?:\.\d{1,3}){2,3}"
)
_ADDRESS = re.compile(r"[a-z\d][a-z\d.-]*(?:/[\d.]+)?")
_PORT = re.compile(r":\d{2,5}\b")
_ERROR_CODE = re.compile(r"(?:ORA|PLS|TNS|SQL|SPARK|HADOOP|HIVE)-?\d{3,6}[A-Z]?|_LEGACY_ERROR_TEMP_\d+")
_ERROR_CLASS = re.compile(r"[A-Z_]+(?:[._][A-Z\d]+)+|Errno -?\d{1,3}")
_SQLSTATE = re.compile(r"(?i:sql ?state)[:= \[]+[\dA-Z]{5}$")
_NUMBER = re.compile(r"-?\d{1,19}(?:[.,:/]\d{1,4}){0,4}")
_QUANTITY = re.compile(r"\d{1,12}(?:\.\d{1,3})?(?:[KMGT]i?B?|[kmgt]b?|ms|s|%)")
_COMMON_NUMBER = re.compile(r"-1|[012]|40[013489]|429|50[0234]")
_NUMBERED_WORD = re.compile(r"(q|v|[A-Za-z_-]{3,}?)[_-]?\d{1,2}")
_TYPE = re.compile(
    r"(?i:(?:big|small|tiny)?int(?:eger)?|long|float|double|bool(?:ean)?|str(?:ing)?|bytes|binary|date|timestamp(?:_ntz)?"
    r"|list|dict|tuple|(?:decimal|varchar|char)(?:\(\d{1,4}(?:, ?\d{1,2})?\))?)|[A-Z][a-z]+Type"
)
_SERVICE_ACCOUNT = re.compile(r"system:serviceaccount:[a-z\d.-]+:[a-z\d.-]+")
_SECRET_WORD = re.compile(SECRET_WORDS, re.IGNORECASE)
_CLAUSE_END = re.compile(r"[,;] ?(?=[\w.-]+ ?(?:[=:]|->))|\. (?=[A-Z])|$")
_MASK_WITH_ADJACENT_NAMES = re.compile(
    r"(?:(?<=[a-z] )[A-Z][a-z]+ )?\*\*\*(?:[ ,;:]?\*\*\*)*(?: [A-Z][a-z]+\b(?![.\w]\w))?"
)

_CALL_SITE = re.compile(r"(?P<action>[\w$]+) at (?P<file><\w+>|[^\s:]+)(?P<line>:\d+)")
_SQL = re.compile(
    r"\(?(?:select\b.*\bfrom|with \w+ as ?\(|(?:insert|merge) (?:into|overwrite)|update \S+ set|delete from"
    r"|(?:create|drop|alter|cache|refresh|analyze|truncate)\b[a-z ]{0,30} (?:table|view))(?!\w)",
    re.IGNORECASE,
)
_SQL_STRING_OR_COMMENT = re.compile(
    r"""(?:(?P<mark>['"])(?:\\.|(?!(?P=mark))[^\\])*(?P=mark)?)+|--[^\n]*|/\*(?!\+).*?(?:\*/|$)""", re.DOTALL
)


@lru_cache(maxsize=1024)  # Thousands of tasks fail with the same message.
def redact_text(text: str, secrets: Secrets) -> str:
    """Returns an error, a log line or a pod's message on one line, with all but its harmless tokens masked."""
    return _filter_tokens(_mask_declared(text, secrets), is_sql=False)


@lru_cache(maxsize=1024)
def redact_label(text: str, secrets: Secrets) -> str:
    """Redacts a stage's name or a query's description. It keeps a call site, and the identifiers of SQL."""
    sql = _SQL_STRING_OR_COMMENT.sub(_masked_sql_string, text[:_MAX_LENGTH])
    if _SQL.match(" ".join(sql.split())):
        return _filter_tokens(_mask_declared(sql, secrets), is_sql=True)
    if site := _CALL_SITE.fullmatch(secrets.without_values(text[:_MAX_LENGTH])):
        file = site["file"] if site["file"].startswith("<") else redact_location(site["file"])
        return f"{redact_name(site['action'])} at {file}{site['line']}"
    return redact_text(text, secrets)


def redact_run(run: Run, manifest: SparkConf | None = None) -> None:
    """Redacts the names in a run, in place. Call it again once the manifest's secrets are known.

    Error messages are left intact, because diagnosis reads them. They are redacted where they are shown.
    """
    secrets = secrets_of_run(run, manifest)
    run.name = secrets.masked(run.name)
    for stage in run.stages:
        stage.name = _shortened(redact_label(stage.name, secrets))
        # Only an RDD that is named after its path is ever shown. The rest are compared between runs.
        stage.operators = tuple(secrets.without_values(name) if "/" in name else name for name in stage.operators)
    for query in run.queries:
        query.description = _shortened(redact_label(query.description, secrets))
        query.plan = tuple(_redact_node(node, secrets) if node.path or node.table else node for node in query.plan)
    name_work(run)


def _redact_node(node: PlanNode, secrets: Secrets) -> PlanNode:
    path = _shortened(redact_location(_mask_declared(node.path, secrets))) if node.path else ""
    return replace(node, path=path, table=secrets.without_values(node.table))


def _shortened(text: str) -> str:
    return text if len(text) <= _MAX_NAME_LENGTH else f"{text[: _MAX_NAME_LENGTH - 3]}..."


def _masked_sql_string(match: re.Match[str]) -> str:
    """Masks a string and drops a comment. SQL needs no space around a string, as in `like'a b'`, but tokens do."""
    if not (mark := match["mark"]):
        return " "
    before, after = match.string[: match.start()][-1:], match.string[match.end() :][:1]
    return f"{' ' * (before not in '( ,=')}{mark}{MASK}{mark}{' ' * after.isalnum()}"


def _mask_declared(text: str, secrets: Secrets) -> str:
    """Puts the text on one line, and masks what the job itself declares to be secret."""
    line = secrets.without_values(" ".join(secrets.without_values(text[: 10 * _MAX_LENGTH]).split()))[:_MAX_LENGTH]
    if not secrets.is_sensitive(line):
        return line
    # The linear-time engine does not say where a match is. Find the word in which the first match ends, and keep
    # what precedes it. If the match spans several words, its start is unknown, so keep only the exception's class.
    words, low, high = line.split(" "), 0, line.count(" ")
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (low, middle - 1) if secrets.is_sensitive(" ".join(words[:middle])) else (middle, high)
    class_words = 1 if _EXCEPTION.fullmatch(words[0].removesuffix(":")) else 0
    kept = max(low, class_words) if secrets.is_sensitive(words[low]) else class_words
    return " ".join([*words[:kept], MASK])


def _filter_tokens(text: str, *, is_sql: bool) -> str:
    parts, position = [], 0
    while token := _TOKEN.search(text, position):
        before = text[max(token.start() - _CONTEXT_LENGTH, 0) : token.start()]
        parts.append(text[position : token.start()])
        position = token.end()
        if token.lastgroup != "literal" and (_BEFORE_PASSWORD.search(before) or _is_data(before, token, is_sql)):
            end = _CLAUSE_END.search(text, position)  # Nothing says where an unquoted value ends.
            position = end.start() if end else len(text)
            parts.append(MASK)
        elif _BEFORE_OPTION_VALUE.search(before):
            parts.append(MASK)
        else:
            parts.append(_redact_token(token, before, text[position : position + _CONTEXT_LENGTH], is_sql))
    kept = "".join([*parts, text[position:]])
    return kept if is_sql else _MASK_WITH_ADJACENT_NAMES.sub(MASK, kept)


def _is_data(before: str, token: re.Match[str], is_sql: bool) -> bool:
    opened = before.removesuffix("(")
    is_tuple = opened != before or token.lastgroup == "group"
    return not is_sql and bool(_BEFORE_DATA.search(opened)) and (is_tuple or opened.rstrip().endswith(":"))


def _redact_token(token: re.Match[str], before: str, after: str, is_sql: bool) -> str:
    text = token[0]
    match token.lastgroup:
        case "literal":
            mark = token["mark"] or "'"
            return f"{mark}{_redact_literal(token['content'] or '', mark, before, after, is_sql)}{mark}"
        case "group" if is_sql and text.startswith("("):
            return f"({_filter_tokens(text[1:], is_sql=True)}" if "(" not in text[1:] else f"({MASK})"
        case "group":
            return _redact_group(text, before)
        case "location":
            return MASK if _BEFORE_CREDENTIAL.search(before) else redact_location(text)
    if is_sql and not _BEFORE_CREDENTIAL.search(before) and not text.lstrip("-+.")[:1].isdigit() and is_name(text):
        return text
    return _redact_word(text, before, after)


def _redact_literal(content: str, mark: str, before: str, after: str, is_sql: bool) -> str:
    """Masks a quoted string, unless it is clearly the name of something."""
    is_missing_secret = before.endswith("secret ") and after.startswith(" not found")  # The kubelet names a Secret.
    if not content or _SERVICE_ACCOUNT.fullmatch(content):
        return content
    if is_missing_secret or (mark == "`" and is_sql):
        return redact_name(content)
    if is_sql or _BEFORE_CREDENTIAL.search(before) or _BEFORE_DATA_LITERAL.search(before):
        return content if _SETTING.fullmatch(content) and is_name(content) else MASK
    is_named = _BEFORE_NAME.search(before) or _BEFORE_HOST.search(before) or _AFTER_NAME.match(after)
    if "://" in content or (is_named and content.startswith(("/", "file:"))):
        return redact_location(content)
    is_variable = before.endswith("KeyError: ") and content.isupper() and "_" in content and is_made_of_words(content)
    is_identifier = mark == "`" and (
        _IN_IDENTIFIER.search(f"{before}\0{after}") or "_" in content or is_made_of_words(content)
    )
    if is_named or is_variable or is_identifier or _CLASS.fullmatch(content) or _SETTING.fullmatch(content):
        return content if is_name(content) else MASK
    return content if _TYPE.fullmatch(content) or _QUANTITY.fullmatch(content) or content in _BOOLEANS else MASK


def _redact_group(text: str, before: str) -> str:
    """Masks brackets, which hold rows and maps, unless they hold an error class, columns or a node's taint."""
    inner = text[1:-1]
    is_error_class = _ERROR_CLASS.fullmatch(inner) and is_name(inner.replace(" ", "_"))
    is_columns = re.fullmatch(r"(?:`\w+`[., ]*)+", inner) and is_name(re.sub(r"[`, ]+", ".", inner))
    is_taint = before.endswith("taint ") and is_name(inner.replace(" ", ""))
    is_condition = before.endswith("condition: ") and is_made_of_words(inner)
    is_type = _TYPE.fullmatch(re.split(r"\W", before)[-1] + text)
    is_duration = re.fullmatch(r"\d{1,9} (?:milli)?seconds", inner)
    is_frame = _FILE.fullmatch(re.sub(r":\d{1,6}$", "", inner)) and is_name(inner)
    if is_frame or is_error_class or is_columns or is_taint or is_condition or is_type or is_duration:
        return text
    if text.startswith("(host=") and not re.search(r"[()]", inner):  # How Python's HTTP clients name their server.
        return f"({_filter_tokens(inner, is_sql=False)})"
    return {"(": f"({MASK})", "[": f"[{MASK}]", "{": f"{{{MASK}}}"}.get(text[0], MASK)


def _redact_word(word: str, before: str, after: str) -> str:
    if not re.search(r"\w", word):
        return word if len(word) <= 3 else MASK
    if _BEFORE_CREDENTIAL.search(before) and not _SETTING.fullmatch(word):
        return word if word.isalpha() and is_word(word) else MASK
    if _BEFORE_ASSIGNED.search(before) and not _BEFORE_HOST.search(before):
        is_amount = _NUMBER.fullmatch(word) or _QUANTITY.fullmatch(word) or word in _BOOLEANS
        return word if (is_amount and _BEFORE_AMOUNT.search(before)) or _SQLSTATE.search(before + word) else MASK
    if _SQLSTATE.search(before + word) or _ERROR_CODE.fullmatch(word) or _QUANTITY.fullmatch(word):
        return word
    if _KNOWN_HOST.fullmatch(word) or (_PORT.match(after) and _is_address(word, before)):
        return word
    if _NUMBER.fullmatch(word):
        return word if _is_measurement(word, before, after) else MASK
    if _CLASS.fullmatch(word) or _SETTING.fullmatch(word) or _FILE.fullmatch(word):
        return word if _EXCEPTION.fullmatch(word) else redact_name(word)
    if _is_plain(word, after):
        return word
    is_named = _BEFORE_NAME.search(before) or _BEFORE_HOST.search(before) or _AFTER_NAME.match(after)
    return redact_name(word) if is_named else MASK


def _is_address(word: str, before: str) -> bool:
    return bool(_ADDRESS.fullmatch(word)) and ("." in word or before.endswith((" to ", " at ", " from ")))


def _is_measurement(number: str, before: str, after: str) -> bool:
    """Whether a unit or the preceding word says what a number counts. Any other number may be a row's value."""
    is_port_or_line = len(number) <= 5 and re.search(r"(?:\.[a-z\d]+|(?: to| at| from) [a-z\d-]+):$", before)
    is_labelled = len(number) <= 12 and _BEFORE_NUMBER.search(before)
    return bool(_COMMON_NUMBER.fullmatch(number) or is_port_or_line or is_labelled or _AFTER_NUMBER.match(after))


def _is_plain(word: str, after: str) -> bool:
    """Whether this is ordinary words. A compound such as `my-secret-value` is kept only as the name of something."""
    if is_word(word):
        return True
    if _SECRET_WORD.search(word) and not (word.startswith("-") or after.startswith((":", "=", " ->", ";"))):
        return False
    numbered = _NUMBERED_WORD.fullmatch(word)
    return is_made_of_words(word) or bool(numbered and (len(numbered[1]) == 1 or is_made_of_words(numbered[1])))

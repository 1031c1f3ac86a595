"""Redacts names, paths and URLs."""

import re

from elbowroom.api.conf.secrets import CONTAINER_SCHEMES
from elbowroom.spark.redaction.secrets import MASK
from elbowroom.spark.redaction.vocabulary import is_made_of_words

# Names are made of words, perhaps numbered, and short ids. Keys and tokens mix letters and digits at random.
_NAME_PART = re.compile(
    r"(?:[a-z]{1,24}|[A-Z]{1,12}|(?=.{1,60}$)[a-z]*(?:"
    r"(?:[A-Z]{1,4}\d)?[A-Z]{1,5}[a-z]{2,}\d{0,3}|As|At|By|Db|Id|In|Io|Is|No|Of|On|Or|Py|To|Up)++[A-Z]{0,5})\d{0,3}"
    r"|[a-z\d]{1,5}|[a-z]{0,3}\d{1,6}|20\d\d[01]\d[0-3]\d"
)
_ALPHANUMERIC = re.compile(r"[^\W_]+")
_NAME = re.compile(r"[\w.$/:*#-]{1,300}")
_HOST = re.compile(r"(?:[a-z\d*_][a-z\d*_.-]{0,252}|\[[\da-f:]{2,45}])?(?::\d{1,5})?")
_URL = re.compile(r"(?P<scheme>(?:[a-z][a-z\d+.-]{0,20}:){1,3})(?:@?//|(?=/))(?P<rest>.*)", re.DOTALL | re.IGNORECASE)
_PARAMETERS = re.compile(r"[?#;&].*", re.DOTALL)
_TIME_PARTITION = re.compile(r"(?:dt|ds|date|day|month|year|hour|hr|(?:event|run|load|partition)_date)=[\d-]{1,10}")
_API_VERSION = re.compile(r"v\d{1,2}(?:\.\d)?|")


def is_name(text: str) -> bool:
    """Whether a person could have chosen this as the name of a table, a class, a file or a host."""
    return bool(_NAME.fullmatch(text)) and all(map(_is_name_part, _ALPHANUMERIC.findall(text)))


def redact_name(text: str) -> str:
    """Masks the parts of a name that look random."""
    if not _NAME.fullmatch(text):
        return MASK
    return _ALPHANUMERIC.sub(lambda part: part[0] if _is_name_part(part[0]) else MASK, text)


def redact_location(location: str) -> str:
    """Keeps a URL's scheme, host, port and path. Drops its login, its parameters and the values in its path."""
    if not (url := _URL.fullmatch(location)):
        is_jdbc = location.lower().startswith("jdbc:")
        return _redact_jdbc(location) if is_jdbc else _redact_segments(_PARAMETERS.sub("", location), is_web=False)
    scheme, rest = redact_name(url["scheme"]), url["rest"]
    if "//" not in location[: url.start("rest")]:
        return scheme + _redact_segments(_PARAMETERS.sub("", rest), is_web=False)
    container = ""
    if scheme.lower().removesuffix(":") in CONTAINER_SCHEMES and (named := re.match(r"[a-z\d-]{3,63}@", rest)):
        container, rest = named[0], rest[named.end() :]
    address, slash, path = _PARAMETERS.sub("", _after_login(rest)).partition("/")
    if not all(map(_HOST.fullmatch, address.lower().split(","))):
        return f"{scheme}//{MASK}"
    hosts = address if address.islower() or not address else ",".join(map(redact_name, address.split(",")))
    is_web = scheme.lower().endswith(("http:", "https:", "ws:", "wss:"))
    return f"{scheme}//{container}{hosts}{_redact_segments(slash + path, is_web=is_web)}"


def _is_name_part(part: str) -> bool:
    return bool(_NAME_PART.fullmatch(part)) or is_made_of_words(part)


def _after_login(rest: str) -> str:
    """Drops the login. A password may hold any character, so it ends at the last `@` unless a host clearly comes
    first."""
    first = re.split(r"[/?#;@]", rest, maxsplit=1)[0]
    if "@" not in rest or (_HOST.fullmatch(first) and rest[len(first)] != "@"):
        return rest
    login, _, after = rest.rpartition("@")
    # An "@" among the parameters is not the end of the login, and what follows it is not a host.
    return MASK if re.search(r"@.*[?;]|[?;].*=", login) else after


def _redact_jdbc(url: str) -> str:
    """Redacts a JDBC URL without slashes, such as `jdbc:oracle:thin:user/password@host:1521`."""
    driver = redact_name(url.split(":")[1])
    address = re.search(r"@/{0,2}([a-z\d.-]+:\d{1,5})(?:[:/]\w+)?$", url)
    return f"jdbc:{driver}:{MASK}" + (f"@{address[1]}" if address else "")


def _redact_segments(path: str, *, is_web: bool) -> str:
    return "/".join(_redact_segment(segment, is_web=is_web) for segment in path.split("/"))


def _redact_segment(segment: str, *, is_web: bool) -> str:
    if is_web:  # A web API takes ids and tokens in its paths.
        return segment if _API_VERSION.fullmatch(segment) or is_made_of_words(segment) else MASK
    if not segment or _TIME_PARTITION.fullmatch(segment):
        return segment
    column, is_partition, _ = segment.partition("=")
    return f"{redact_name(column)}={MASK}" if is_partition else redact_name(segment)

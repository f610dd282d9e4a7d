"""Credentials stay out of messages and of the lake, and so do rows."""

import re
from collections.abc import Mapping

LEAST_ROWS = 3  # behind anything that is stored, since the sums of fewer give those rows back

HIDDEN = "***"
_SECRET_NAME = r"secret|password|passwd|pwd|token|credential|key|sig\b|signature"

_LONG_VALUE = re.compile(r"""([^,;|\t"'{}:]{3})[^,;|\t"'{}:]{3,}""")
_HOST = r"(?:[\w.-]+|\[[\da-fA-F:.]+\])(?::\d{1,5})?"
_SERVER = re.compile(rf"//{_HOST}(?:/[\w.-]+)?(?=$|[/;?,:])")
_ORACLE_SERVER = re.compile(rf"@(?://)?{_HOST}(?:[:/][\w.-]+)?$")
# Azure's stores write CONTAINER@ACCOUNT, and digits between a colon and a slash are a port.
_USER = re.compile(
    r"(?<=://)(?:(?<!abfs://)(?<!abfss://)(?<!wasb://)(?<!wasbs://)[^/\s:@]+|[^/\s:@]+:(?!\d{1,5}/)\S*)@"
)


def safe_location(location: str) -> str:
    """What of an input's name is known to hold no secret: its kind of store, its server and its path."""
    if not (driver := re.match(r"(?i)\s*jdbc:(?:\w+:(?:thin:|oci8?:|(?:\w+:)*(?=//))?)?", location)):
        location = _USER.sub(f"{HIDDEN}@", location)
        return re.sub(r"(?s)(://.*?[?;])[\w.-]+=.*", rf"\1{HIDDEN}", location)
    rest = location[driver.end() :]
    if "@" in rest:  # which may end a password, or lie in one
        server = "oracle" in driver[0].lower() and "=" not in rest and _ORACLE_SERVER.search(rest)
        return driver[0] + HIDDEN * (not server or server.start() > 0) + (server[0] if server else "")
    kept = server[0] if (server := _SERVER.match(rest)) else ""
    return driver[0] + kept + (rest[len(kept)] if kept and kept != rest else "") + HIDDEN * (kept != rest)


def redact(text: str, settings: Mapping[str, str] | None = None) -> str:
    """`text` without the credentials in its URIs, or the values of those `settings` named like one."""
    for key, value in (settings or {}).items():
        if value.lower().startswith("jdbc:"):  # whose password may have a space
            text = text.replace(value, safe_location(value))
        elif len(value) >= 4 and re.search(_SECRET_NAME, key, re.IGNORECASE):
            text = text.replace(value, HIDDEN)
    text = re.sub(r"(?i)jdbc:\S+", lambda url: safe_location(url[0]), _USER.sub(f"{HIDDEN}@", text))
    return re.sub(rf"(?i)([?&;][\w.-]*(?:{_SECRET_NAME})[\w.-]*=)[^&;\s'\"]+", rf"\1{HIDDEN}", text)


def glimpse(row: str) -> str:
    """Enough of a row to find it by, in quotes: a value that could name someone keeps only its start."""
    return repr(_LONG_VALUE.sub(r"\1…", row[:400])[:80])

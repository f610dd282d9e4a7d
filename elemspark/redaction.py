"""Credentials stay out of messages and of the lake."""

import re
from collections.abc import Mapping

HIDDEN = "***"
_SECRET_NAME = r"secret|password|passwd|pwd|token|credential|key|sig\b|signature"


def redact(text: str, settings: Mapping[str, str] | None = None) -> str:
    """`text` without the credentials in its URIs, or the values of those `settings` named like one."""
    for key, value in (settings or {}).items():
        if len(value) >= 4 and re.search(_SECRET_NAME, key, re.IGNORECASE):
            text = text.replace(value, HIDDEN)
    text = re.sub(r"(://)[^/\s:@]+:\S*@", rf"\1{HIDDEN}@", text)
    return re.sub(rf"(?i)([?&;][\w.-]*(?:{_SECRET_NAME})[\w.-]*=)[^&;\s'\"]+", rf"\1{HIDDEN}", text)

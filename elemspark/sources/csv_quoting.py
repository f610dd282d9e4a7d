"""Quoted cells in the two forms that pyarrow does not read: after spaces, and with Spark's backslashes."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import cache


@dataclass(frozen=True)
class Quoting:
    """`escape` stands before a quote inside a cell. It is None while nothing has shown which one is used."""

    delimiter: str
    quote: str = '"'
    escape: str | None = None

    def settled_by(self, text: bytes) -> Quoting:
        """With the backslash as the escape, if that leaves fewer quotes unexplained than doubling does."""
        quote = self.quote.encode()
        if self.escape or not quote or quote not in text or b"\\" + quote not in text:
            return self
        options = [replace(self, escape=escape) for escape in (self.quote, "\\")]
        return min(options, key=lambda option: _quoted_cell(option).sub(b"", text).count(quote))

    def standardised(self, text: bytes) -> bytes:
        """Whole lines, in which a quoted cell has no spaces around it and doubles its own quotes."""
        quoting = self.settled_by(text)
        quote, escape = self.quote.encode(), (quoting.escape or self.quote).encode()
        escapes = escape != quote and escape in text
        if not quote or quote not in text or not (escapes or b" " + quote in text or quote + b" " in text):
            return text
        escaped = re.compile(re.escape(escape) + b"(%b|%b)" % (re.escape(quote), re.escape(escape)))

        def rewritten(cell: re.Match[bytes]) -> bytes:
            body = cell[1]
            if escapes:
                body = escaped.sub(lambda pair: pair[1].replace(quote, 2 * quote), body)
            return quote + body + quote

        return _quoted_cell(quoting).sub(rewritten, text)


@cache
def _quoted_cell(quoting: Quoting) -> re.Pattern[bytes]:
    sep, quote, escape = map(re.escape, (quoting.delimiter, quoting.quote, quoting.escape or quoting.quote))
    other, pair = f"[^{quote}{escape}]*", quote * 2 + (f"|{escape}." if escape != quote else "")
    spaces = "" if quoting.delimiter == " " else " *"
    body = f"{other}(?:(?:{pair}){other})*"
    cell = rf"(?:^|(?<={sep})|(?<=\r)){spaces}{quote}({body}){quote}{spaces}(?={sep}|\r|$)"
    return re.compile(cell.encode(), re.MULTILINE | re.DOTALL)

"""The error that means "the input or the settings must change"."""

import difflib
from collections.abc import Iterable, Sequence

MOST_LISTED = 8  # names in a message
NO_ROWS = "The input has no rows. Check any --where, or the job that writes it."


class InputError(ValueError):
    """Bad input or settings. The message gives the cause and the remedy; the command line exits 2."""


class NeedsSpark(InputError):
    """The local engine cannot do this. Under `--engine auto` the job starts again on Spark."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"This needs Spark, as {reason}. Use --engine auto or --engine spark.")
        self.reason = reason


class NoRows(InputError):
    """The input exists, and has no rows."""


class AmbiguousDates(InputError):
    """Dates such as 03/04/2026 were met, and nothing says whether the day comes first."""


class UnknownZone(InputError):
    """A time names its zone by an abbreviation that has no one meaning."""


class CountTooHigh(InputError):
    """A column counts more steps in a day or a year than were supposed, so the next guess is due."""


class NotFinite(InputError):
    """The sums of these `columns` are not finite."""

    def __init__(self, message: str, columns: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.columns = columns


class RepeatedTimes(InputError):
    """One series has two rows at one time."""


def listing(names: Iterable[object], most: int = MOST_LISTED) -> str:
    """Quoted names for a message, cut short where there are many."""
    quoted = [repr(name) for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def nearest(word: str, choices: Iterable[str]) -> str:
    """A sentence that suggests the closest choice, or nothing where none is close."""
    by_folded = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[close[0]]!r}?" if close else ""

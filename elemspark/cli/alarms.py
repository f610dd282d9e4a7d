"""What `score`, `update` and `explain` say of alarms, and their exit status."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

import pyarrow as pa
import pyarrow.compute as pc

from elemspark.cli.printing import aligned
from elemspark.monitoring.episodes import Tally, leading

ALARM_STATUS = 3
_MOST_SHOWN = 5


def add_exit_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--fail-on-alarm",
        action="store_true",
        help=f"end with the status {ALARM_STATUS} if the alarms are more than normal rows raise by chance",
    )


def exit_status(arguments: Namespace, stands_out: bool) -> int:
    return ALARM_STATUS if arguments.fail_on_alarm and stands_out else 0


def print_tally(tally: Tally, rows: str = "rows") -> None:
    share = tally.n_alarms / max(tally.n_rows, 1)
    print(f"{tally.n_alarms:,} of {tally.n_rows:,} {rows} raise the alarm ({share:.1%}).", end=" ")
    print("That is more than chance explains." if tally.stands_out else "Normal rows often do as much.")
    if not tally.stands_out:
        return
    names = leading(tally.leaders, _MOST_SHOWN)
    leaders = pa.table({"leading variable": names, "alarms": [tally.leaders[name] for name in names]})
    print("", aligned(leaders), sep="\n")
    if tally.episodes:
        episodes = tally.to_table()[:_MOST_SHOWN].drop_columns(["p_value"])
        joined = pc.binary_join(episodes["variables"], ", ")
        episodes = episodes.drop_columns("variables").append_column("led by", joined)
        names = [name for name in episodes.column_names if episodes[name].null_count < len(episodes)]
        count = len(tally.episodes) + tally.n_unlisted
        print(f"\nEpisodes: {count:,}{f', and the gravest {_MOST_SHOWN} are' if count > _MOST_SHOWN else ''}")
        print(aligned(episodes.select(names)))
    print()

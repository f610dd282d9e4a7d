"""Write the list of refused combinations into reference.md. Run it after a change to `plan/conflicts.py`."""

from pathlib import Path

from elemspark.plan.conflicts import CONFLICTS, NEEDED_BY

PAGE = Path(__file__).with_name("reference.md")
MARK = "<!-- docs/conflicts.py writes the rest of this page. -->\n"


def rewritten(page: str) -> str:
    def listed(options: tuple[str, ...]) -> str:
        return ", ".join(f"`{option}`" for option in options)

    lines = ["", "| option | not with | remove one, or |", "| --- | --- | --- |"]
    lines += [f"| `{row.option}` | {listed(row.others)} | {row.remedy} |" for row in CONFLICTS]
    lines += ["", "| option | needs |", "| --- | --- |"]
    lines += [f"| {listed(options)} | `{needed}` |" for needed, options in NEEDED_BY.items()]
    return page.partition(MARK)[0] + MARK + "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(rewritten(PAGE.read_text()))

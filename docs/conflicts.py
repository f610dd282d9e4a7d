"""Write the list of refused combinations into reference.md. Run it after a change to `plan/conflicts.py`."""

from pathlib import Path

from elemspark.plan.conflicts import CONFLICTS, NEEDED_BY

PAGE = Path(__file__).with_name("reference.md")
MARK = "<!-- docs/conflicts.py writes the rest of this page. -->\n"


def rewritten(page: str) -> str:
    def listed(options: tuple[str, ...], word: str) -> str:
        *others, last = (f"`{option}`" for option in options)
        return f"{', '.join(others)} {word} {last}" if others else last

    lines = [""]
    lines += [
        f"- `{row.option}` cannot go with {listed(row.others, 'or')}. Remove one, or {row.remedy}."
        for row in CONFLICTS
    ]
    lines += [f"- `{needed}` is needed by {listed(options, 'and')}." for needed, options in NEEDED_BY.items()]
    return page.partition(MARK)[0] + MARK + "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(rewritten(PAGE.read_text()))

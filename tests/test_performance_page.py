import json

import pytest

from benchmarks import page

RESULTS = json.loads(page.RESULTS.read_text())


def test_the_page_shows_the_recorded_results():
    text = page.PAGE.read_text()
    assert page.rendered(text, RESULTS) == text, "Run python -m benchmarks.page."


def test_each_table_of_each_benchmark_stands_once():
    names = [name for tables in page.BENCHMARKS.values() for name in tables]
    assert sorted(RESULTS["tables"]) == sorted(names)
    assert sorted(page.MARKED.findall(page.PAGE.read_text())) == sorted(["machine", *names])


def test_only_a_marked_table_is_replaced():
    results = {"machine": {}, "tables": {"scan": ["| new |"]}}
    assert page.rendered("| kept |\n\n<!-- scan -->\n\n| old |\n| old |\n\nText.\n", results) == (
        "| kept |\n\n<!-- scan -->\n\n| new |\n\nText.\n"
    )
    with pytest.raises(SystemExit, match="No result yet for width"):
        page.rendered("<!-- width -->\n\n", results)

"""The pages of `explain` and `changes`."""

import elemspark
from tests.metrics import broken, days

NAME = "</script><img src=x onerror=alert(1)>"


def opened(visitor, page):
    visitor.driver.get(page.as_uri())
    visitor.wait(lambda: visitor.count("#network h3"))


def test_an_incident_shows_its_alarms_its_suspects_and_its_network(visitor, tmp_path):
    network = elemspark.fit(days(0, 14).rename(columns={"v3": NAME}), time="at")
    network.explain(
        broken(days(20), "level", since=200).rename(columns={"v3": NAME}), report=tmp_path / "page.html"
    )
    opened(visitor, tmp_path / "page.html")
    assert NAME in visitor.text("#sentence") and visitor.count("img") == 0
    assert visitor.each("#charts h3")[0] == NAME == visitor.each("#network .node.broken")[0]
    shaded = visitor.each("#overview .alarm", "one.x.baseVal.value / one.ownerSVGElement.clientWidth")
    assert sum(place > 0.68 for place in shaded) > 35 > 5 * sum(place < 0.68 for place in shaded)
    assert visitor.count("#charts .card:first-child .trace") == 2
    saved = visitor.csv("#ranking", "ranking")
    assert [[row.Name, f"{row.Severity:,.1f}"] for row in saved.itertuples()] == [
        row[:2] for row in visitor.rows("#ranking")
    ]
    saved = visitor.csv("#charts .card:first-child", "chart")
    assert (saved.actual - saved["expected from its neighbours"])[-20:].mean() > 3

    network.explain(days(21).rename(columns={"v3": NAME}), report=tmp_path / "calm.html")
    opened(visitor, tmp_path / "calm.html")
    assert "Nothing stands out" in visitor.text("#sentence") and visitor.count(".node.broken") == 0


def test_a_break_is_marked_in_time_and_in_the_network(visitor, tmp_path):
    elemspark.changes(broken(days(0, 10), "relation", since=1440), fdr=0.01, report=tmp_path / "page.html")
    opened(visitor, tmp_path / "page.html")
    [place] = visitor.each("#overview .mark", "one.x1.baseVal.value / one.ownerSVGElement.clientWidth")
    assert 0.48 < place < 0.62 and visitor.each("#network .node.broken") == ["v3"]

import shutil

from playwright.sync_api import expect, sync_playwright

import elemspark
from tests.samples import planted

HOSTILE = ["</script><b>x", "=1+1", "<a href='x'>y</a>"]


def test_the_report_works_offline_and_keeps_names_as_text(cli, tmp_path):
    table = planted("random", p=20, n=4000)[0]
    network = elemspark.fit(table.rename_columns([*HOSTILE, *table.column_names[3:]]))
    network.save(tmp_path / "lake")
    cli("report", tmp_path / "lake", "--out", tmp_path / "page.html")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(offline=True)
        trouble = []
        page.on("pageerror", trouble.append)
        page.on("request", lambda request: request.url.startswith("file:") or trouble.append(request.url))
        page.goto((tmp_path / "page.html").as_uri())
        lines = page.locator("#graph path.js-line")
        expect(lines).to_have_count(len(network.edges))
        assert set(HOSTILE) <= set(page.locator("#graph .textpoint text").all_text_contents())

        page.fill("#search", "</scr")
        expect(page.locator("#focus")).to_have_text(HOSTILE[0])
        neighbours = set(network.to_networkx()[HOSTILE[0]])
        assert set(page.locator("#neighbours td:first-child").all_text_contents()) == neighbours

        page.fill("#search", "")
        page.fill("#threshold", "0.2")
        expect(lines).to_have_count(int((network.edges.weight.abs().round(4) >= 0.2).sum()))
        assert 0 < lines.count() < len(network.edges)

        page.locator("#graph .point").first.click(force=True)
        expect(page.locator("#focus")).to_have_text(network.edges.source[0])
        assert not trouble and not page.locator("main b, main a").count()

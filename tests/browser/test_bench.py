"""The bench's page."""

import json
import re


def test_the_page_plots_each_time_and_marks_the_crossover(tmp_path, manychain, visit):
    results = json.loads(manychain("bench line --device cpu --chains 16,64,256 --live 100,400 --json --plot b.html"))
    file = tmp_path / "b.html"
    page = visit(file)
    assert "only the CPU was timed" in page.inner_text("main")
    for figure, series in zip(["chains", "live-points"], results["series"], strict=True):
        assert page.locator(f"#{figure} .time circle").count() == len(series["cases"])
    assert page.locator(".crossover").count() == 0

    # No test machine is sure to have a GPU that wins.
    file.write_text(re.sub('"crossover":null', '"crossover":64', file.read_text(), count=1))
    page = visit(file)
    mark, point = (page.locator("#chains .crossover line"), page.locator("#chains .time circle").nth(1))
    assert mark.get_attribute("x1") == point.get_attribute("cx")

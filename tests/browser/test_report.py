"""The report's page: what it says, what it draws, and its controls."""

import json
import math
from xml.etree import ElementTree

import pytest
from PIL import Image

SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture
def report(tmp_path, manychain, visit):
    def make(command, source=None, width=1100, then=None):
        if source:
            (tmp_path / "own.model").write_text(source)
        summary = json.loads(manychain(f"{command} --device cpu --seed 1 --json --out run"))
        if then:
            manychain(then)
        file = tmp_path / manychain("report run").strip()
        assert file.stat().st_size < 5e6
        return visit(file, width), summary

    return make


def saved(page, figure, kind):
    with page.expect_download() as download:
        page.locator(f"#{figure}").get_by_text(f"Save {kind}").click()
    assert download.value.suggested_filename == f"{figure}.{kind.lower()}"
    return download.value.path()


def labels(page, figure):
    return set(page.locator(f"#{figure} .label > title").all_text_contents())


def add(page, name):
    page.get_by_label("Add a parameter").fill(name)
    page.keyboard.press("Enter")


def test_a_nested_run_with_a_flow(report):
    page, summary = report("nested line --refine", then="flow run --steps 300 --seed 1")
    assert page.inner_text("#verdict") == "Trusted. Every check passed."
    assert f"ln Z = {summary['log_evidence']['mean']:.3f}" in page.inner_text("#summary")
    mean = page.locator("#summary tbody tr").first.locator("td").first.inner_text()
    assert float(mean) == pytest.approx(summary["parameters"]["m"]["mean"], abs=0.01)
    assert "y ~ normal(m * x + c, sigma)" in page.inner_text("#run") and summary["version"] in page.inner_text("#run")
    assert page.locator("#corner .region").count() == 6
    assert page.locator("#flow .flow circle").count() == 1500
    assert page.locator("#data-1 .data circle").count() == 10
    assert page.locator("#data-1 .posterior path").count() == page.locator("#data-1 .prior path").count() == 24

    def spread():
        return page.locator("#live .live").bounding_box()["width"]

    page.get_by_label("Stage", exact=True).fill("0")
    wide = spread()
    assert "ln X = 0.0" in page.inner_text("output") and "100% of the posterior" in page.inner_text("output")
    page.keyboard.press("End")
    assert spread() < wide / 10 and f"ln X = −{summary['nested']['depth']:.1f}" in page.inner_text("output")
    page.get_by_label("Zoom in on them").check()
    assert spread() > wide / 2
    page.get_by_label("Up", exact=True).select_option("sigma")
    assert labels(page, "live") == {"m", "sigma"}

    narrow = page.locator("#corner .region").first.bounding_box()["width"]
    page.get_by_label("Axes span").select_option("the prior")
    assert page.locator("#corner .region").first.bounding_box()["width"] < narrow / 2


def test_every_plot_saves_with_its_tex(report):
    page, _ = report("sample eight_schools")
    figures = [figure.get_attribute("id") for figure in page.locator("figure").all()]
    assert figures == ["corner", "traces", "ranks", "data-1"]
    for figure in figures:
        drawing = ElementTree.parse(saved(page, figure, "SVG")).getroot()
        picture = Image.open(saved(page, figure, "PNG"))
        assert picture.width == 3 * int(drawing.get("width")) and len(picture.getcolors(1 << 24)) > 100
        glyphs = {path.get("data-c") for path in drawing.iter(f"{SVG}path")}
        assert figure == "data-1" or f"{ord('𝜏'):X}" in glyphs


@pytest.mark.parametrize("width", [1100, 375])
def test_a_wide_run_shows_a_few_and_lets_the_user_choose(report, width):
    page, _ = report("sample gaussian --set D=501 --sampler chees --chains 32 --warmup 100 --draws 100", width=width)
    assert len(labels(page, "corner")) == (6 if width > 500 else 3)
    add(page, "x[437]")
    page.get_by_label("Remove x[0]").click()
    assert "x[437]" in labels(page, "corner") & labels(page, "traces") and "x[0]" not in labels(page, "corner")
    add(page, "nothing")
    assert page.get_by_role("status").inner_text() == "There is no parameter nothing."
    page.get_by_label("Filter by name").fill("x[43")
    assert page.locator("#summary tbody tr:visible").count() == 11
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    while page.locator(".chip").count():
        page.locator(".chip").first.click()
    assert page.locator("#corner").is_hidden()


def test_a_very_wide_run_says_how_to_get_what_it_leaves_out(report):
    page, _ = report("sample gaussian --set D=2500 --sampler hmc --leapfrogs 4 --chains 16 --warmup 30 --draws 100")
    add(page, "x[2499]")
    assert "x[2499]" in labels(page, "corner") - labels(page, "traces")
    assert "manychain report RUN --show 'x[2499]'" in page.inner_text("#chains")


def test_a_failed_run_says_so_first_and_marks_its_divergences(report):
    page, summary = report("sample funnel --sampler nuts --centring written --chains 4 --draws 300 --step-size 1")
    assert page.inner_text("#verdict").startswith("Not trusted.")
    assert page.locator("#verdict li").count() == len(summary["warnings"])
    marked = page.locator("#corner .divergent").first.locator("circle").count()
    assert marked == min(500, summary["gradient"]["divergences"]) > 0


def test_markup_stays_text(report, tmp_path):
    markup = "</script><img src=x onerror=alert(1)><!--<script>"
    (tmp_path / "sites.csv").write_text(f"site,y\n{markup},1\n&lt;b,2\n")
    source = rf"""# {markup}
data site, y from "sites.csv"
a[site] ~ normal(0, 1)
b ~ normal(0, 1) "{markup}"
c ~ normal(0, 1) "\href{{page.html}}{{c}}"
d ~ normal(0, 1) "\mmlToken{{mi}}[href='page.html']{{d}}"
e ~ normal(0, 1) "\frac{{"
y ~ normal(a[site] + b + c + d + e, 1)
"""
    page, _ = report("nested own.model --live 200", source)
    assert page.text_content("pre") == source
    assert {f"a[{markup}]", "a[&lt;b]"} < labels(page, "corner")
    assert page.locator("main img, main a, main script").count() == 0
    assert {"c", "d", "e"} <= set(page.locator("#corner .label > text").all_text_contents())
    ElementTree.parse(saved(page, "corner", "SVG"))


@pytest.mark.parametrize(
    "command, source",
    [
        ("sample own.model", "m ~ flat()\n 1 ~ normal(m, 1)"),
        ("sample own.model --sampler pathfinder", "m[2] ~ normal(0, 1)\n [0, 1] ~ bernoulli_logit(m)"),
        ("sample own.model --sampler tempering", "p[3] ~ dirichlet(1)\n [0, 2, 2] ~ categorical(p)"),
        ("sample own.model --chains 65536 --warmup 10 --draws 4", "m ~ normal(0, 1)"),
        ("nested own.model --fix m=1", "m ~ normal(0, 1)\n 1 ~ normal(m, 1)"),
        ("nested own.model", "m ~ cauchy(0, 1)\n derived a = log(m)\n derived b = m > 0\n derived c = 2"),
        ("nested own.model --live 4", "m ~ uniform(0, 1)\n loglike += if m < 0.1 then -inf else m"),
    ],
)
def test_odd_runs_draw(report, command, source):
    page, summary = report(command, source)
    for name in summary["parameters"]:
        add(page, name)
    assert labels(page, "corner") == set(summary["parameters"])
    assert "NaN" not in "".join(page.locator("figure").evaluate_all("all => all.map(one => one.innerHTML)"))


# The area of each region, and the share of fresh draws in it, for a law given as a function of `normal` and `even`.
REGIONS = """([law, count]) => {
  const source = d3.randomLcg(0.5);
  const [normal, even] = [d3.randomNormal, d3.randomUniform].map((own) => own.source(source)());
  const draw = LAWS[law], [xs, ys] = d3.transpose(d3.range(count).map(() => draw(normal, even)));
  for (const values of [xs, ys]) values.range = law === "bounded" ? [0, d3.max(values)] : padded(values);
  const fresh = d3.range(5000).map(() => draw(normal, even));
  return credibleRegions(xs, ys, [0.68, 0.95]).map(({coordinates}) => [
    Math.abs(d3.sum(coordinates.flat(), d3.polygonArea)),
    d3.mean(fresh, (point) => d3.sum(coordinates.flat(), (ring) => d3.polygonContains(ring, point)) % 2),
  ]);
}""".replace(
    "LAWS",
    """({
  round: (normal) => [2458500 + normal(), normal()],
  ridge: (normal) => ((x) => [x, x + normal() / 500])(normal()),
  bounded: (normal) => [Math.abs(normal()), Math.abs(normal())],
  modes: (normal, even) => [normal() + (even() < 0.5 ? 40 : 0), normal() + (even() < 0.5 ? 40 : 0)],
  banana: (normal) => ((x) => [x, x * x + normal() / 2])(normal()),
})""",
)


def test_regions_hold_their_share_and_are_the_smallest_that_do(report):
    page, _ = report("nested line --live 100")
    # Each law is a unit Gaussian under a map that multiplies areas by this much.
    for law, scale in {"round": 1, "ridge": 1 / 500, "bounded": 1 / 4, "modes": 4, "banana": 1 / 2}.items():
        for count in [16000, 500]:
            for share, (area, held) in zip([0.68, 0.95], page.evaluate(REGIONS, [law, count]), strict=True):
                error = math.sqrt(share * (1 - share) * (1 / count + 1 / 5000))
                assert held == pytest.approx(share, abs=4 * error), (law, count)
                exact = -2 * math.pi * math.log(1 - share) * scale
                assert area == pytest.approx(exact, rel=0.1 if count > 500 else 0.4), (law, count, share)

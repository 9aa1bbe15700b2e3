"""The report when it is zoomed, on a phone, on paper, and with dark mode forced."""

import pytest

from tabmixer.report import write_report
from tests.report.browser import PHONE, chromium, needs_chromium, viewing_report
from tests.report.support import made_up_run, with_made_up_lessons, with_made_up_scores

pytestmark = [needs_chromium, pytest.mark.slow]

LONG = "share_of_households_without_a_car_in_the_census_of_"
CUT_OFF = """() => {
  const outside = (inner, outer, sides) => {
    const [a, b] = [inner.getBoundingClientRect(), outer.getBoundingClientRect()];
    const beyond = [b.left - a.left, a.right - b.right, b.top - a.top, a.bottom - b.bottom].slice(0, sides);
    return a.width && Math.max(...beyond) > 2;
  };
  const all = (selector) => [...document.querySelectorAll(selector)];
  return [
    ...all("h1, p, pre, table, figcaption, .main-svg").filter((part) => outside(part, document.body, 2)),
    ...all(".chart text").filter((text) => outside(text, text.closest(".chart"), 4)),
  ].map((part) => part.textContent.slice(0, 60));
}"""


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = made_up_run(tmp_path_factory.mktemp("screens") / "run", ["max_epochs", "asha"] * 6)
    names = [f"{LONG}{year}" for year in range(2000, 2005)]
    return write_report(with_made_up_lessons(with_made_up_scores(folder), names[:3], names[3:]))


@pytest.fixture
def browser():
    with chromium() as browser:
        yield browser


def test_a_logarithmic_axis_keeps_its_labels_however_far_it_is_zoomed(browser, report):
    with viewing_report(browser, report) as page:
        chart = page.locator("[aria-label='KL against learning_rate']")
        chart.scroll_into_view_if_needed()
        area, spans = chart.locator(".nsewdrag").bounding_box(), []
        for _ in range(4):
            middle = area["y"] + area["height"] / 2
            page.mouse.move(area["x"] + 0.4 * area["width"], middle)
            page.mouse.down()
            page.mouse.move(area["x"] + 0.65 * area["width"], middle, steps=3)
            page.mouse.up()
            low, high = (10**end for end in chart.evaluate("chart => chart.layout.xaxis.range"))
            ticks = {float(text) for text in chart.locator(".xtick").all_text_contents()}
            assert len(ticks) >= 2
            assert low <= min(ticks) < max(ticks) <= high
            spans.append(high / low)
        assert spans[-1] < 1.1


def test_on_a_phone_nothing_is_cut_off_and_a_swipe_scrolls(browser, report):
    with viewing_report(browser, report, **PHONE) as page:
        assert page.evaluate(CUT_OFF) == []
        chart, view = page.locator("#progress .chart"), "chart => [chart.layout.xaxis.range, chart.layout.yaxis.range]"
        chart.evaluate("chart => chart.scrollIntoView({block: 'center'})")
        before, top, touch = chart.evaluate(view), page.evaluate("scrollY"), page.context.new_cdp_session(page)
        for kind, y in ("touchStart", 420), *(("touchMove", y) for y in range(400, 280, -20)), ("touchEnd", None):
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": 200, "y": y}] if y else []})
        page.wait_for_function("top => scrollY > top + 50", arg=top)
        assert chart.evaluate(view) == before


def check_tables_fit_tablets(page):
    for width in 768, 900, 1024:
        page.set_viewport_size({"width": width, "height": 900})
        page.wait_for_function("[...document.querySelectorAll('.scrolls')].every(d => d.scrollWidth <= d.clientWidth)")
    assert page.locator("#test .stacked").count() == 0


def test_the_charts_fit_the_paper_and_the_screen_and_the_tables_fit_tablets(browser, report):
    widths = "[...document.querySelectorAll('.chart .main-svg')].map(svg => svg.clientWidth)"
    with viewing_report(browser, report) as page:
        on_screen = page.evaluate(widths)
        assert page.evaluate(CUT_OFF) == []
        page.evaluate(f"addEventListener('beforeprint', () => {{ window.onPaper = {widths} }})")
        page.pdf(format="A4")
        assert max(page.evaluate("onPaper")) == 680
        assert page.evaluate(widths) == on_screen
        # The paper's style is not yet in force when the event comes, so printing is played through again with it.
        page.emulate_media(media="print")
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        assert page.evaluate(CUT_OFF) == []
        page.evaluate("dispatchEvent(new Event('afterprint'))")
        page.emulate_media(media="screen")
        check_tables_fit_tablets(page)


def test_forced_dark_mode_changes_nothing(report):
    pictures = []
    for flags in [], ["--blink-settings=forceDarkModeEnabled=true"]:
        with (
            chromium(*flags) as browser,
            viewing_report(browser, report, color_scheme="dark" if flags else "light") as page,
        ):
            pictures.append(page.locator("#test").screenshot())
    assert pictures[0] == pictures[1]

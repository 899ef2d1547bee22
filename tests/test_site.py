"""The static site: what it holds, and what a browser makes of it."""

import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from browsing import assert_changes, assert_drawn, list_clipped_texts, until
from bs4 import BeautifulSoup
from conftest import ROOT
from installing import answers_of

from course_lib.teaching.site import build_site

LESSON = "00_start_here"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Ask for it before `page`: see `browser`."""
    build_site(ROOT, out := tmp_path_factory.mktemp("site"), [LESSON], scale="smoke")
    return out


def text_of(page):
    return BeautifulSoup(page.read_bytes(), "html.parser").get_text()


def test_the_site_holds_no_answer(site):
    assert not [path for path in site.rglob("*") if path.suffix in (".ipynb", ".py", ".md")]
    text = text_of(site / f"{LESSON}.html") + (site / "search/search_index.json").read_text("utf-8")
    assert "def extents(clouds):" in text
    for unwanted in (*answers_of(LESSON), "Rubric", "not answered", "Using the library"):
        assert unwanted not in text


@pytest.mark.full
def test_answers_appear_on_request_and_go_again(tmp_path):
    answer = "return clouds.amax(dim=1) - clouds.amin(dim=1)"
    for asked in (True, False):
        assert len(build_site(ROOT, tmp_path, [LESSON], answers=asked)) == 1
        text = text_of(tmp_path / f"{LESSON}.html")
        assert (answer in text, "Rubric" in text, "SOLUTION" in text) == (asked, asked, False)


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "index.html").write_text("my page")
    with pytest.raises(ValueError, match="did not write"):
        build_site(ROOT, tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["my page"]


def test_figures_and_formulas_are_drawn_without_a_network(site, page):
    fetched = []
    page.route("http*://**", lambda route: (fetched.append(route.request.url), route.abort()))
    page.goto((site / "index.html").as_uri())
    page.locator("table").get_by_role("link", name="0. Start here").click()
    explorer = page.locator(".figure").nth(1)
    explorer.scroll_into_view_if_needed()
    rail = explorer.locator(".slider-rail-touch-rect")
    end = {"x": rail.bounding_box()["width"] - 5, "y": 10}
    assert_changes(explorer, lambda: rail.click(position=end, force=True))
    assert until(page.locator(".MathJax_Display .mtable").count)
    assert fetched == []


def test_figures_fit_a_phone(site, page):
    page.set_viewport_size({"width": 390, "height": 900})
    page.goto((site / f"{LESSON}.html").as_uri())
    for figure in page.locator(".course3d-figure").all()[:3]:
        assert_drawn(figure)
        assert list_clipped_texts(figure) == []
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_inline_formulas_are_typeset_if_mathjax_starts_before_the_page_is_parsed(site, page):
    """A slow CPU causes that order by chance. Here the server withholds the rest of the page."""
    html = (site / f"{LESSON}.html").read_bytes()
    split_index = html.index(b'<script type="text/x-mathjax-config">')
    mathjax_started = threading.Event()

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            if not self.path.endswith(".html"):
                return super().do_GET()
            self.send_response(200)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.end_headers()
            self.wfile.write(html[:split_index])
            mathjax_started.wait()
            self.wfile.write(html[split_index:])

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=site)) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            page.goto(f"http://127.0.0.1:{server.server_port}/{LESSON}.html", wait_until="commit")
            page.wait_for_function(
                "window.MathJax?.Hub?.Startup.signal.posted.includes('End Config')", polling=100
            )
            mathjax_started.set()
            page.wait_for_load_state()
            page.evaluate("new Promise(resolve => MathJax.Hub.Queue(resolve))")
            prose = " ".join(page.locator(".jp-RenderedMarkdown p").all_inner_texts())
            assert not re.search(r"\$\S", prose)
            assert page.locator("script[type='math/tex']").count() > 0
        finally:
            mathjax_started.set()
            server.shutdown()

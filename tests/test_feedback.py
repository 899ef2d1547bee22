"""What a student's feedback page and the class report say."""

import json
import re

import pytest
from bs4 import BeautifulSoup
from conftest import LESSONS
from handing_in import save, solved
from stub_grading import (
    FIRST,
    SECOND,
    enter_marks,
    install_stubs,
    make_notebook,
    read_feedback,
    run_grade,
    write_files,
)

from course_lib.documents import render_markdown
from course_lib.teaching.grading.feedback import read_outline

COMMENT = "Good pair.\n\n  - Name a task too. <script>alert(1)</script>\n" + "x" * 200


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    directory = tmp_path_factory.mktemp("feedback")
    files = {"ada/hw.ipynb": make_notebook(5), "bo/hw.ipynb": make_notebook(5)}
    with pytest.MonkeyPatch.context() as patch:
        install_stubs(patch)
        run_grade(out := directory / "out", write_files(directory / "in", files))
        scores = {FIRST: 1.5, SECOND: 2, "check-centre": 0, "check-pick_rows": 1}
        enter_marks(out, "ada", scores, {FIRST: COMMENT})
        run_grade(out)
    return out


def read_sections(out, student):
    soup = BeautifulSoup(read_feedback(out, student), "html.parser")
    return {s.h2.get_text(): s.get_text(" ") for s in soup.select("section:has(h2)")}, soup


def test_the_page_has_the_lessons_order_headings_questions_and_a_total(out):
    sections, soup = read_sections(out, "ada")
    assert [heading.partition(":")[0] for heading in sections] == [
        *("Exercise 1", "Exercise 2", "Exercise 3", "Exercise 4", "Question 1"),
        *("Exercise 5", "Exercise 6", "Question 2"),
    ]
    for text in ("Scaling to the unit sphere throws information away", "First answer.", "1.5 of 2"):
        assert text in sections["Question 1"]
    assert soup.dl.get_text(" ").endswith("Total 8.5 of 10")
    assert not re.search("size_is_lost|shuffled_rows|Rubric|A mug and a bucket", str(soup))
    assert read_sections(out, "bo")[1].dl.get_text(" ").endswith("Total so far 5 of 10")


def test_an_override_replaces_the_verdict(out):
    sections, _ = read_sections(out, "ada")
    lowered, raised = (text for name, text in sections.items() if re.match("Exercise [26]", name))
    assert "0 of 1" in lowered and "passed" not in lowered and "instructor set" in lowered
    assert "1 of 1" in raised and "not right" not in raised and "instructor set" in raised


def test_the_class_report_counts_overrides(out):
    soup = BeautifulSoup((out / "report.html").read_text("utf-8"), "html.parser")
    lines = [[cell.get_text() for cell in line.select("td")] for line in soup.select("tbody tr")]
    assert lines[-7] == ["Exercise 2: centre each cloud", "1\xa0(50%)", "0", "1", "1", ""]
    assert lines[-3][1:] == ["1\xa0(50%)", "0", "1", "1", "1× Not the mean."]
    assert lines[-2] == ["Question 1", "1", "1", "1.5"]


def test_a_browser_shows_line_breaks_and_fits_a_phone(out, page):
    page.set_viewport_size({"width": 360, "height": 700})
    for path in (out / "report.html", *out.glob("feedback/ada/*.html")):
        page.goto(path.as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.inner_text(".comment").endswith(COMMENT)


@pytest.mark.parametrize("lesson", LESSONS)
def test_every_item_has_its_own_heading_and_no_model_answer(lesson, tmp_path):
    notebook = solved(lesson)
    outline = read_outline(save(json.dumps(notebook), tmp_path / "lesson.ipynb"), [])
    names = [cell.id for cell in notebook.cells if re.fullmatch(r"(check|written)-\w+", cell.id)]
    assert list(outline.headings) == names
    assert len(set(outline.headings.values())) == len(names)
    for name, heading in outline.headings.items():
        assert heading.startswith("Question" if name in outline.questions else "Exercise")
    for question in outline.questions.values():
        assert len(question) > 50 and not re.search(r"Rubric|\$|<code>\\", question)


def test_markup_in_a_question_stays_text():
    html = render_markdown(r"<img src=x> ![a](b.png) $\text{<script>x</script>}$ $a<b$ $x^$")
    assert not re.search("<img|<script", html)
    assert html.count("<math") == 1

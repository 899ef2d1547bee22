"""The student edition, and the kit installed outside the checkout."""

import io
import json
import re
import shutil
import stat
import sys
import zipfile
from pathlib import Path

import nbformat
import pytest
import yaml
from conftest import LESSONS, ROOT
from installing import Environment, answers_of, copy_of_course, output_of, publish

from course_lib.teaching.colab import Home, clone_address, stamped
from course_lib.teaching.lesson_choice import choose
from course_lib.teaching.masters import CODE_STUB, solved_notebook, student_notebook
from course_lib.teaching.release import release
from course_lib.teaching.repositories import is_own_repository

SECRET = "kept from students"
FIRST, SECOND = "notebooks/00_start_here.ipynb", "notebooks/01_representations.ipynb"
SMALL_COURSE = ("solutions/0[01]*.py", "course_lib/__init__.py", "course_lib/viz/labext*/**/*")


@pytest.fixture
def course(tmp_path):
    """Two lessons and an empty library, which is quick to pack."""
    return copy_of_course(tmp_path / "course", *SMALL_COURSE)


def unpacked(archive):
    with zipfile.ZipFile(archive) as packed:
        return {name: packed.read(name) for name in packed.namelist()}


def edition_in(archive):
    return {name.partition("/")[2]: content for name, content in unpacked(archive).items()}


def test_an_edition_holds_no_answer_rubric_or_seed(tmp_path):
    course = copy_of_course(tmp_path / "course", "course_lib/**/*", "solutions/**/*")
    stale = "build/lib/course_lib/stale.py"
    private_names = ("solutions/private/pointnet.py", "graded/seed", "docs/grading-sandbox.md")
    for name in ("README.md", *private_names, stale, FIRST):
        (course / name).parent.mkdir(parents=True, exist_ok=True)
        (course / name).write_text(SECRET)
    release(course, tmp_path / "out", ["hackathon", "4", "00_start_here"])

    files = edition_in(tmp_path / "out.zip")
    assert all((tmp_path / "out" / name).read_bytes() == files[name] for name in files)
    starters = [
        f"hackathon/{path.stem}" for path in sorted(course.glob("solutions/hackathon/*.py"))
    ]
    notebooks = [f"notebooks/{name}.ipynb" for name in ("00_start_here", "04_pointnet", *starters)]
    assert [name for name in files if name.endswith(".ipynb")] == notebooks
    (wheel,) = (name for name in files if name.endswith(".whl"))
    library = unpacked(io.BytesIO(files.pop(wheel)))
    assert "course_lib/shipped/votenet.safetensors" in library
    for directory in ("course_lib/viz", "data/share/jupyter"):
        assert any(
            name.endswith(f"{directory}/labextensions/course3d/static/view.js") for name in library
        )
    assert all(name.startswith(("course_lib/", "course3d-")) for name in library)
    everything = b"".join([*files.values(), *library.values()])
    assert SECRET.encode() not in everything
    assert b"**Rubric.** " not in everything
    assert b"github.com" not in files["README.md"] + files[FIRST]
    for lesson in ("00_start_here", "04_pointnet"):
        notebook = nbformat.reads(files[f"notebooks/{lesson}.ipynb"].decode(), 4)
        nbformat.validate(notebook)
        assert not any(a in cell.source for a in answers_of(lesson) for cell in notebook.cells)

    dependencies = yaml.safe_load(files["environment.yml"])["dependencies"]
    python_version = (ROOT / ".python-version").read_text().strip()
    assert dependencies == [f"python={python_version}", "pip", {"pip": [f"./{wheel}[lab]"]}]


def test_an_editions_manual_needs_nothing_that_the_edition_lacks(tmp_path):
    release(
        copy_of_course(tmp_path / "course", *SMALL_COURSE, "docs/*.md"), tmp_path / "out", ["0"]
    )
    pages = {page: page.read_text(encoding="utf-8") for page in (tmp_path / "out").rglob("*.md")}
    assert "](../notebooks/00_start_here.ipynb)" in pages[tmp_path / "out/docs/topics.md"]
    for page, text in pages.items():
        assert not re.search(r"(^|`)make [a-z]", text, re.M), page
        links = re.findall(r"\]\((?!http)([^)#]+)", text)
        assert [link for link in links if not (page.parent / link).exists()] == [], page


def test_releasing_again_keeps_a_users_files_and_leaves_them_out_of_the_zip(course, tmp_path):
    out, archive = tmp_path / "out", tmp_path / "out.zip"
    release(course, out)
    earlier = unpacked(archive)
    for name in ("LICENSE", "notebooks/mine.ipynb"):
        (out / name).write_text("my work")
    notes = release(course, out, ["0"], git="https://github.com/school/edition")
    assert (out / "LICENSE").read_text() == (out / "notebooks/mine.ipynb").read_text() == "my work"
    assert not (out / "notebooks/01_representations.ipynb").exists()
    assert [note.split()[0] for note in notes] == ["Kept", "Removed", "Wrote", "Push"]
    assert b"my work" not in b"".join(unpacked(archive).values())
    assert earlier.keys().isdisjoint(unpacked(archive))  # unpacking it overwrites nothing either
    link = f"https://colab.research.google.com/github/school/edition/blob/main/{FIRST}"
    assert link in (out / "README.md").read_text()
    assert link.encode() in edition_in(archive)[FIRST]


def test_what_release_did_not_write_is_refused_before_anything_is_written(course, tmp_path):
    with pytest.raises(ValueError, match="did not write"):
        release(course, course)
    with zipfile.ZipFile(tmp_path / "out.zip", "w") as packed:
        packed.writestr("mine.ipynb", "my work")
    with pytest.raises(ValueError, match="in the way"):
        release(course, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.fixture
def quick_release(course, tmp_path, monkeypatch):
    """`release` into tmp_path / "out", with a fixed wheel."""
    monkeypatch.setattr("course_lib.teaching.release._wheel", lambda course: ("kit.whl", b"kit"))
    return lambda *lessons, **options: release(course, tmp_path / "out", lessons, **options)


def list_notebooks(directory):
    return sorted(path.relative_to(directory).as_posix() for path in directory.rglob("*.ipynb"))


def test_an_edited_zip_is_refused(quick_release, tmp_path):
    quick_release("0")
    with zipfile.ZipFile(tmp_path / "out.zip", "a") as archive:
        archive.writestr(archive.namelist()[0].replace("README", "syllabus"), "my work")
    with pytest.raises(ValueError, match="in the way"):
        quick_release("0")
    assert edition_in(tmp_path / "out.zip")["syllabus.md"] == b"my work"


@pytest.mark.parametrize(
    "name", [FIRST, SECOND, "copy.ipynb", "notebooks/.ipynb_checkpoints/00-checkpoint.ipynb"]
)
def test_an_answered_notebook_stops_the_release(quick_release, tmp_path, name):
    quick_release("0", "1")
    path, zip_content = tmp_path / "out" / name, (tmp_path / "out.zip").read_bytes()
    answered = (tmp_path / "out" / FIRST).read_text().replace(CODE_STUB.split("\n")[0], "return 1")
    path.parent.mkdir(exist_ok=True)
    path.write_text(answered)
    with pytest.raises(ValueError, match=f"may hold answers .*{name}"):
        quick_release("0")
    assert path.read_text() == answered and (tmp_path / "out.zip").read_bytes() == zip_content
    path.rename(tmp_path / "moved.ipynb")
    quick_release("0")
    assert list_notebooks(tmp_path / "out") == [FIRST]


def test_an_edition_for_git_is_read_only_and_git_ignores_copies(quick_release, tmp_path):
    out = tmp_path / "out"
    quick_release("0", git="https://github.com/school/edition")
    assert not (out / FIRST).stat().st_mode & stat.S_IWUSR
    shutil.copy(out / FIRST, out / "notebooks/00_start_here-Copy1.ipynb")
    publish(out)
    assert output_of("git", "ls-files", "notebooks", cwd=out) == FIRST
    (out / "notebooks/00_start_here-Copy1.ipynb").unlink()
    quick_release("0")
    assert (out / FIRST).stat().st_mode & stat.S_IWUSR


def test_a_lesson_from_a_killed_release_is_withdrawn(quick_release, tmp_path, monkeypatch):
    replace = Path.replace

    def replace_and_copy(source, target):
        replace(source, target)
        if target == tmp_path / "out" / SECOND:
            shutil.copytree(tmp_path / "out", tmp_path / "killed")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_and_copy)
        quick_release("0", "1")
    for has_journal in (True, False):  # 0.3.0 wrote none
        shutil.rmtree(tmp_path / "out")
        shutil.copytree(tmp_path / "killed", tmp_path / "out")
        if not has_journal:
            (tmp_path / "out/.course3d-release.journal").unlink()
        assert list_notebooks(tmp_path / "out") == [FIRST, SECOND]
        quick_release("0")
        assert list_notebooks(tmp_path / "out") == [FIRST]


@pytest.mark.parametrize("branch", [None, "students"])
def test_the_courses_own_repository_is_refused(course, tmp_path, branch):
    publish(course)
    output_of("git", "remote", "add", "origin", "git@github.com:school/course.git", cwd=course)
    for address in ("https://github.com/School/Course", str(course)):
        with pytest.raises(ValueError, match="own repository"):
            release(course, tmp_path / "out", ["0"], git=address, branch=branch)
    assert list(tmp_path.iterdir()) == [course]


@pytest.mark.parametrize(
    "remote",
    [
        "git@git.example.org:school/course.git",
        "ssh://git@ssh.git.example.org:443/school/course",
        "work:school/course",
        "https://me:token@GIT.example.org/School/Course.git/",
        "mirror:course",
    ],
)
def test_a_remote_is_recognized_in_any_spelling(tmp_path, remote):
    output_of("git", "init", cwd=tmp_path)
    output_of("git", "remote", "add", "upstream", remote, cwd=tmp_path)
    output_of("git", "config", "url.git@git.example.org:school/.insteadOf", "mirror:", cwd=tmp_path)
    for address in (
        "https://git.example.org/school/course",
        "http://www.git.example.org:80//school/x/../%63ourse.git/",
        "git://git.example.org/SCHOOL/course.git",
    ):
        assert is_own_repository(tmp_path, address)
    assert not is_own_repository(tmp_path, "https://git.example.org/school/course-edition")


def test_worktrees_subdirectories_and_clones_have_the_same_repository(course, tmp_path):
    publish(course)
    output_of("git", "remote", "add", "origin", "https://example.org/school/course", cwd=course)
    output_of("git", "worktree", "add", "--detach", tmp_path / "work tree", cwd=course)
    output_of("git", "clone", course, tmp_path / "clone")
    output_of("git", "init", "--bare", tmp_path / "edition.git")
    for directory in (course / "solutions", tmp_path / "work tree", tmp_path / "clone"):
        for path in (course, course / ".git", tmp_path / "work tree"):
            assert is_own_repository(directory, path.as_uri())
        assert is_own_repository(directory, "https://example.org/school/course.git")
        assert not is_own_repository(directory, "https://example.com/school/course")
        assert not is_own_repository(directory, (tmp_path / "edition.git").as_uri())


def test_lessons_are_chosen_by_name_number_range_or_folder():
    names = [*LESSONS, "hackathon/flow"]
    assert choose(names, []) == names
    assert choose(names, ["hackathon", "10", "01-2", "04_pointnet"]) == [
        names[n] for n in (1, 2, 4, 10, -1)
    ]
    with pytest.raises(ValueError, match="no lesson called '99'"):
        choose(names, ["4", "99"])


@pytest.mark.parametrize(
    "text",
    [
        "github.com/a/b.c",
        "https://github.com/a/b.c/",
        "git+https://github.com/a/b.c.git",
        "git@github.com:a/b.c.git",
    ],
)
def test_a_github_address_in_any_form(text):
    assert clone_address(text) == "https://github.com/a/b.c.git"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("https://me:token@example.org/a.git", "password"),
        ("https://github.com/a/b/tree/main", "--branch"),
        ("git@example.org:a/b.git", "cannot clone"),
        ("--upload-pack=true", "cannot clone"),
        ("", "cannot clone"),
    ],
)
def test_an_address_that_colab_could_not_use_is_refused(text, cause):
    with pytest.raises(ValueError, match=cause):
        clone_address(text)


def test_the_set_up_cell_holds_an_address_as_text_and_is_idle_outside_colab(capsys):
    home = Home("https://example.org/'\"$(x) {y}\n.git", branch="a'b")
    student = student_notebook(solved_notebook(ROOT / "solutions/00_start_here.py"))
    set_up, *rest = stamped(student, FIRST, "kit.whl", home).cells
    assert rest == student.cells  # and no badge, which needs GitHub
    exec(set_up.source, {})
    assert capsys.readouterr().out == ""
    call = set_up.source.splitlines()[-1]
    clone = eval(call, {"_set_up_colab": lambda wheel, clone: clone})
    assert clone == ["--branch=a'b", "--", home.address]


@pytest.mark.full
@pytest.mark.parametrize("route", ["wheel", "git"])
def test_the_installed_kit_runs_a_lesson_and_trains_a_model(route, tmp_path):
    if route == "wheel":
        release(ROOT, tmp_path / "edition", ["0"])
        (kit,) = tmp_path.glob("edition/*.whl")
    else:
        course = copy_of_course(tmp_path / "course", "course_lib/**/*", "solutions/**/*")
        kit = f"git+{publish(course)}"
    own = Environment(sys.executable, tmp_path)
    offline = ("--no-deps", "--no-index", "--no-build-isolation")
    own.run("-m", "pip", "install", "--ignore-installed", "--no-compile", *offline, kit)
    assert not [p for p in own.packages.rglob("*") if "solutions" in p.parts or p.name == "seed"]

    lesson = solved_notebook(ROOT / "solutions/00_start_here.py")
    lesson.cells.append(nbformat.v4.new_code_cell("print(data.__file__)"))
    *_, card, origin = own.execute(lesson, SCALE="smoke")
    assert card.data["text/plain"].startswith("6 of 6 points")
    assert origin.text.startswith(str(own.packages))
    own.run(own.python.with_name("course3d"), "train", "pointnet", "--scale=smoke", "--out=run")
    assert 0 <= json.loads((own.home / "run/metrics.json").read_text())["test_accuracy"] <= 1

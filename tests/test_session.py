"""What a student meets around the checks: fallbacks, hints and the progress card."""

import sys
import warnings

import pytest
import torch

from course_lib.exercises import begin, implementation, verdicts
from course_lib.exercises.session import CheckFailed
from course_lib.notebook import interrupts

RIGHT = "def centre(c): return c - c.mean(1, keepdim=True)"


@pytest.fixture
def run(capsys):
    """Run code as a notebook cell, and return what it printed."""
    begin("00_start_here")
    namespace = {"torch": torch, "sys": sys, "warnings": warnings}
    exec("from course_lib.exercises import check, hint, progress, use", namespace)

    def cell(source):
        interrupts._reset_cell_state()
        exec(source, namespace)
        printed, errors = capsys.readouterr()
        assert not errors  # nbgrader would give the cell no points
        return printed

    return cell


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ("pass", "no function or class called centre"),
        ("def centre(c): raise NotImplementedError", "not answered yet"),
        ("def centre(c): c.mean(1)", "`return` missing"),
        ("def centre(c): return 1 / 0", "ZeroDivisionError"),
        ("def centre(c): sys.exit()", "SystemExit"),
        ("def centre(c): return 'text'", "returned a str"),
        ("def centre(c): return use('centre')(c)", "calls the library's"),
        ("def centre(c):\n while True: print('again')", "endless loop"),
    ],
)
def test_a_failed_answer_says_why_and_blocks_nothing(run, answer, words, monkeypatch):
    monkeypatch.setattr(verdicts, "SECONDS", 0.5)
    assert words in run(f"{answer}\ncheck('centre')")
    printed = run("print(use('centre')(torch.ones(1, 2, 3)).sum())\nprogress()")
    assert "the library's centre" in printed
    assert "tensor(0.)" in printed
    assert "0 of 6 points" in printed


def test_a_right_answer_is_used_until_it_is_broken(run):
    assert "Using your centre" in run(f"{RIGHT}\nuse('centre')")
    assert "1 of 6 points" in run("progress()")
    assert "0 of 6 points" in run("def centre(c): return c\nprogress()")


def test_the_smallest_failing_input_is_shown(run):
    assert "[4., 2., 1.]" in run("def centre(c): return c\ncheck(centre)")


def test_a_noisy_right_answer_passes(run):
    noisy = "def centre(c):\n warnings.warn('x'); print('x', file=sys.stderr)\n"
    assert "passed" in run(f"{noisy} return c - c.mean(1, True)\ncheck('centre')")


def test_a_wrong_answer_does_not_cost_the_one_that_builds_on_it(run):
    run("def centre(c): return c + 1\ncheck('centre')")
    run("def fit_unit_sphere(c): return centre(c) / centre(c).norm(dim=2).amax(1)[:, None, None]")
    assert "fit_unit_sphere: passed" in run("check('fit_unit_sphere')")
    run("scale = use('fit_unit_sphere')")
    for _ in range(2):
        assert "-1.0" in run("print(float(scale(torch.tensor([[[-2.0, 0, 0], [2, 0, 0]]])).min()))")


def test_hints_come_one_at_a_time(run):
    assert "Hint 2" not in run("hint('centre')")
    assert "Hint 2 of 2" in run("hint('centre')")


def test_under_nbgrader_a_failed_check_raises(run, monkeypatch):
    monkeypatch.setenv("NBGRADER_EXECUTION", "autograde")
    assert "passed" in run(f"{RIGHT}\ncheck('centre')")
    with pytest.raises(CheckFailed, match="extents"):
        run("check('extents')")


def test_keywords_reach_an_answer_that_renamed_its_parameters(run):
    assert "tensor(0.)" in run(f"{RIGHT}\nprint(use('centre')(clouds=torch.ones(1, 2, 3)).sum())")


def test_a_result_has_the_precision_of_its_argument(run):
    run("def centre(c): return (c - c.mean(1, keepdim=True)).tolist()")
    assert "float64" in run("print(use('centre')(torch.ones(1, 2, 3).double()).dtype)")


def test_an_answer_is_checked_once_while_it_is_called_in_a_loop(run):
    run("count = 0\ndef centre(c):\n global count; count += 1; return c - c.mean(1, True)")
    run("bound = use('centre'); count_after_check = count")
    run("for _ in range(5): bound(torch.ones(1, 2, 3))\nassert count == count_after_check + 5")


def test_an_answer_that_needs_contiguous_arguments_gets_them(run):
    run("def centre(c): return c - c.view(-1).view(c.shape).mean(1, keepdim=True)")
    printed = run("print(use('centre')(torch.ones(1, 3, 2).mT).sum())")
    assert printed == "Using your centre.\ntensor(0.)\n"


@pytest.mark.parametrize(
    ("statement", "words"), [("1 / 0", "ZeroDivisionError"), ("while True: pass", "was stopped")]
)
def test_a_failure_on_an_untried_size_blocks_nothing(run, statement, words, monkeypatch):
    monkeypatch.setattr(implementation, "CALL_TIMEOUT_SECONDS", 0.2)
    run(f"def centre(c):\n if len(c) > 99:\n  {statement}\n return c - c.mean(1, True)")
    printed = run("print(use('centre')(torch.ones(100, 2, 3)).sum())\nprogress()")
    assert all(part in printed for part in (words, "(100, 2, 3)", "tensor(0.)", "1 of 6 points"))


def test_a_bad_argument_raises_and_is_not_blamed_on_the_answer(run):
    run(f"{RIGHT}\nbound = use('centre')")
    with pytest.raises(IndexError):
        run("bound(torch.ones(3))")
    assert not run("bound(torch.ones(1, 2, 3))")


def test_an_answer_that_ignores_the_device_trains_on_a_gpu(run, cuda):
    begin("04_pointnet")
    run("def pointnet(p, h, gamma): return gamma(h(p @ torch.eye(3)).amax(1))")
    printed = run(
        "h, gamma = torch.nn.Linear(3, 4).cuda(), torch.nn.Linear(4, 2).cuda()\n"
        "scores = use('pointnet')(torch.ones(1, 5, 3, device='cuda'), h, gamma)\n"
        "scores.sum().backward()\n"
        "assert scores.is_cuda and h.weight.grad.any()"
    )
    assert "runs on the CPU" in printed and "library's" not in printed


@pytest.mark.parametrize(
    ("lesson", "name", "definition", "arguments"),
    [
        (
            "04_pointnet",
            "equivariant_layer",
            "(x, own, others): return x @ own.data + x.mean(1, True) @ others",
            "torch.ones(1, 2, 1), leaf.view(1, 1), torch.ones(1, 1)",
        ),
        (
            "05_pointnet2",
            "masked_max",
            "(v, m):\n y = v.where(m[..., None], -1e9).amax(2); y[~m.any(2)] = 0; return y",
            "leaf.view(1, 1, 1, 1), torch.ones(1, 1, 1).bool()",
        ),
        (
            "03_voxel_cnn",
            "unet_level",
            "(x, deeper, merge):\n f = torch.nn.functional; y = deeper(f.max_pool3d(x, 2))\n"
            " return merge(torch.cat([x, f.interpolate(y.detach(), scale_factor=2)], 1))",
            "torch.ones(1, 1, 2, 2, 2), lambda x: leaf * x, lambda x: x",
        ),
    ],
)
def test_a_missing_gradient_costs_no_point_and_no_training(
    run, lesson, name, definition, arguments
):
    begin(lesson)
    run(f"leaf = torch.ones((), requires_grad=True)\ndef {name}{definition}")
    assert "passed" in run(f"check('{name}')\nbound = use('{name}')")
    assert not run(f"with torch.no_grad(): bound({arguments})")
    printed = run(f"bound({arguments}).sum().backward()\nassert leaf.grad > 0")
    assert "training needs its gradient" in printed

"""`course3d check`: a student's score before handing in, found as the grader finds it."""

from pathlib import Path

from ...exercises.catalogue import exercises_of, topics
from ...exercises.reports import LOOKS
from .answers import Answers
from .cells import read_cells, recognise
from .examiner import Examiner, Mark
from .runner import GradingError, Launcher
from .sandbox import NoSandboxError, sandbox


def check_notebook(path: Path, unsafe_no_sandbox: bool = False) -> dict[str, Mark]:
    """Print each exercise's verdict and the total. The notebook is not changed."""
    try:
        confinement = [] if unsafe_no_sandbox else sandbox()
    except NoSandboxError as error:
        raise ValueError(
            f"Checking runs the notebook's code in a sandbox, and {error.cause}. If the notebook "
            "is your own, add --unsafe-no-sandbox: its code then runs with your rights, as it does "
            "in Jupyter. For another person's notebook, use Linux with bubblewrap."
        ) from error
    if unsafe_no_sandbox:
        print("No sandbox: the notebook's code runs with your rights.")
    try:
        cells = read_cells(path)
        lesson = recognise(cells, {topic: exercises_of(topic) for topic in topics()})
        examiner = Examiner(lesson, Launcher(lesson, confinement))
        marks = examiner.mark(answers := Answers(cells, examiner.exercises))
    except (ValueError, GradingError) as error:
        raise ValueError(f"{path}: {error}.") from error
    for name, mark in marks.items():
        _, state, _ = LOOKS[mark.status]  # the symbol is missing from many console encodings
        print(f"{name}: {state}. {mark.message}".strip())
        if mark.review_cause:
            print(f"  A person would review this. {mark.review_cause}")
    for repair in answers.repairs:
        print(f"Note: {repair}.")
    earned = sum(mark.points for mark in marks.values())
    possible = sum(exercise.points for exercise in examiner.exercises.values())
    print(f"{earned} of {possible} points, without written answers and private checks.")
    return marks

"""The state of one output directory, viewed as one history for each student and lesson."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from nbformat import NotebookNode

from ...exercises.catalogue import exercises_of
from ...exercises.exercise import Exercise
from ...outputs import OutputDirectory
from ..masters import solved_notebook, without_outcomes
from .attempts import AttemptStore
from .exports import Student, StudentRegistry
from .gradebook import Gradebook
from .nbgrader_course import NbgraderCourse
from .policy import Policy
from .selection import Attempt, group_attempts, select_candidates


class History(NamedTuple):
    """What one student uploaded for one lesson."""

    student: Student
    lesson: str
    attempts: list[Attempt]  # earliest first; empty if an earlier release kept no notebook
    candidates: list[Attempt]  # those that may count
    notebook_ids: dict[str, str]  # the gradebook's submissions by student id; the first is in use

    @property
    def student_id(self) -> str:
        return next(iter(self.notebook_ids), self.student.gradebook_ids[0])

    @property
    def notebook_id(self) -> str:
        """The submitted notebook's id, or "" before the first grading."""
        return self.notebook_ids.get(self.student_id, "")

    @property
    def accounts(self) -> set[str]:
        return {*self.student.account_keys, *self.student.gradebook_ids}


@dataclass
class Term:
    masters: Mapping[str, Path]  # by lesson name
    private_directory: Path
    output: OutputDirectory
    course: NbgraderCourse
    gradebook: Gradebook
    store: AttemptStore
    registry: StudentRegistry
    policy: Policy
    _lessons: dict[str, NotebookNode] = field(default_factory=dict)

    @cached_property
    def exercises(self) -> dict[str, dict[str, Exercise]]:
        """The exercises of each lesson, with the private ones."""
        return {name: exercises_of(name, self.private_directory) for name in self.masters}

    def load_lesson(self, name: str) -> NotebookNode:
        if name not in self._lessons:
            self._lessons[name] = without_outcomes(solved_notebook(self.masters[name]))
        return self._lessons[name]

    def list_lessons(self) -> list[str]:
        return sorted({*self.store.list_lessons(), *self.gradebook.list_lessons()})

    def iter_histories(self, lesson: str) -> Iterator[History]:
        """Yield a history for each student who has an attempt or a grade for `lesson`."""
        uploads = defaultdict(list)
        for upload in self.store.iter_uploads(lesson):
            uploads[self.registry.get_student(upload.account).name].append(upload)
        submissions = self.gradebook.list_submissions(lesson)
        for student in self.registry.students:
            attempts = group_attempts(uploads[student.name], student.name, self.policy)
            notebook_ids = {i: submissions[i] for i in student.gradebook_ids if i in submissions}
            if attempts:
                candidates = select_candidates(attempts, student.name, self.policy)
                yield History(student, lesson, attempts, candidates, notebook_ids)
            elif notebook_ids and self._is_owner(student, next(iter(notebook_ids.values()))):
                yield History(student, lesson, [], [], notebook_ids)

    def _is_owner(self, student: Student, notebook_id: str) -> bool:
        """A row that was split can leave the submission of one student under another's id."""
        entry = self.gradebook.find_entry(notebook_id)
        return entry is None or self.registry.get_student(entry.account).name == student.name

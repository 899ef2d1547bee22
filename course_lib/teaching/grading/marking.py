"""Grading the attempts of one lesson, and entering the one that counts for each student."""

import json
from collections import deque
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing

import nbformat
from nbformat import NotebookNode
from tqdm import tqdm

from ...files import is_disk_full
from .autograde import Assignment
from .cells import printable
from .gradebook import Entry, ManualMark, Result
from .runner import GradingError
from .selection import Attempt
from .term import History, Term


def select_attempt(term: Term, history: History, results: Mapping[str, Result]) -> Attempt | None:
    """Return the attempt that counts, or None if that needs more `results`, keyed by attempt id.

    Of several candidates, the highest total after the late penalty counts, then the latest. An
    unmarked written answer is valued at its maximum, so that its attempt reaches a marker.
    """
    if len(history.candidates) == 1:
        return history.candidates[0]
    if any(attempt.id not in results for attempt in history.candidates):
        return None
    marks = term.gradebook.read_marks(history.lesson, history.accounts)
    max_scores = term.gradebook.get_max_scores(history.lesson)

    def estimate_total(attempt: Attempt) -> float:
        result, total = results[attempt.id], 0.0
        for name, digest in result.answer_digests.items():
            mark = marks.get(name, {}).get(digest, ManualMark())
            scores = (mark.score, result.get_auto_score(name), max_scores[name])
            total += next(score for score in scores if score is not None) + (mark.extra_credit or 0)
        return round(total * (1 - term.policy.compute_penalty_fraction(attempt.days_late)), 6)

    return max(reversed(history.candidates), key=estimate_total)


def is_up_to_date(term: Term, history: History) -> bool:
    """Return whether the gradebook and nbgrader's files hold the attempt that counts."""
    if not history.attempts:
        return True
    entry = term.gradebook.find_entry(history.notebook_id)
    if entry is None:
        return False
    attempt = select_attempt(term, history, entry.candidates)
    return (
        attempt is not None
        and attempt.id == entry.attempt_id
        and term.course.path("autograded", history.student_id, history.lesson).exists()
    )


def grade_histories(
    term: Term, assignment: Assignment, histories: Sequence[History], job_count: int
) -> dict[str, str]:
    """Grade concurrently and record in order. Return the cause of each failure, by student."""

    def read_attempt(attempt: Attempt) -> str:
        path = term.store.get_notebook_path(attempt.upload.lesson, attempt.notebook_digest)
        return path.read_text(encoding="utf-8")

    def mark_candidates(history: History) -> dict[str, NotebookNode]:
        return {
            attempt.id: assignment.mark(nbformat.from_dict(json.loads(read_attempt(attempt))))
            for attempt in history.candidates
        }

    failures = {}
    with closing(_map_concurrently(mark_candidates, histories, job_count)) as futures:
        progress = tqdm(histories, histories[0].lesson, unit="student", disable=None)
        for history, future in zip(progress, futures, strict=True):
            try:
                notebooks = future.result()
            except (GradingError, ValueError, OSError) as error:
                if is_disk_full(error):
                    raise
                failures[history.student.name] = printable(str(error))
                continue
            results = {key: Result.from_notebook(notebook) for key, notebook in notebooks.items()}
            attempt = select_attempt(term, history, results)
            assert attempt is not None
            candidates = results if len(results) > 1 else {}
            term.course.record_attempt(
                term.gradebook,
                history.student_id,
                history.lesson,
                Entry(attempt.upload.account, attempt.id, results[attempt.id], candidates),
                history.accounts,
                read_attempt(attempt),
                notebooks[attempt.id],
            )
    return failures


def _map_concurrently[T, R](
    function: Callable[[T], R], arguments: Sequence[T], job_count: int
) -> Generator[Future[R], None, None]:
    """Yield futures in order. The queue is bounded, so that memory does not grow with the class."""
    pool = ThreadPoolExecutor(job_count)
    queue: deque[Future[R]] = deque()
    try:
        for argument in arguments:
            queue.append(pool.submit(function, argument))
            if len(queue) > 4 * job_count:
                yield queue.popleft()
        yield from queue
    finally:
        pool.shutdown(cancel_futures=True)

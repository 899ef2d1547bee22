"""The attempt that counts, its lateness, and the unresolved problems.

Each is a function of the set of stored uploads and the policy, so it does not depend on the order
of the commands.
"""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from .attempts import StoredUpload
from .policy import POLICY_NAME, Policy


class Attempt(NamedTuple):
    id: str
    upload: StoredUpload  # the platform's last upload of this content, or else the first file
    notebook_digest: str
    uploads: list[StoredUpload]
    submitted_at: datetime | None  # the first trusted time
    has_earlier_upload: bool  # an upload without a trusted time may precede `submitted_at`
    modified_at: datetime  # the first file time
    order: tuple[datetime, int, int]  # larger is later
    days_late: int | None = None  # None without a deadline or a trusted time

    @property
    def is_untouched(self) -> bool:
        return all(upload.status == "untouched" for upload in self.uploads)

    @property
    def is_flagged_late(self) -> bool:
        """Whether Canvas flags it as late, and never received the same content on time."""
        on_time = any(u.sequence is not None and not u.is_late for u in self.uploads)
        return not on_time and any(upload.is_late for upload in self.uploads)


def group_attempts(uploads: Iterable[StoredUpload], student: str, policy: Policy) -> list[Attempt]:
    """Return the attempts among the `uploads` of one student for one lesson, earliest first."""
    groups = defaultdict(list)
    for upload in uploads:
        if upload.is_attempt:
            groups[upload.content_id].append(upload)
    attempts = sorted(
        (_merge_uploads(group, policy) for group in groups.values()),
        key=lambda attempt: (attempt.order[1], attempt.order, attempt.id),
    )
    # Canvas's upload numbers are exact and its file times are not: make the times monotonic.
    for index in range(1, len(attempts)):
        previous, attempt = attempts[index - 1 : index + 1]
        if previous.order[1] >= 0:
            timestamp = max(previous.order[0], attempt.order[0])
            attempts[index] = attempt._replace(order=(timestamp, *attempt.order[1:]))
    attempts.sort(key=lambda attempt: (attempt.order, attempt.id))
    return [a._replace(days_late=_count_days_late(a, student, policy)) for a in attempts]


def _merge_uploads(uploads: list[StoredUpload], policy: Policy) -> Attempt:
    """A repeated export gives old content a new file time, so only the first file time counts."""

    def parse(text: str) -> datetime:
        return policy.convert_to_utc(datetime.fromisoformat(text))

    # By file. `uploads` are in the order of storing, so the last declared time corrects others.
    stated_times = {(u.source, u.modified_at): u.submitted_at for u in uploads}
    stated_times |= {(u.source, u.modified_at): u.declared_at for u in uploads if u.declared_at}
    trusted = [parse(text) for text in stated_times.values() if text]
    untimed = [parse(file_time) for (_, file_time), text in stated_times.items() if not text]
    if policy.use_file_times and untimed:
        trusted, untimed = [*trusted, min(untimed)], []
    ordered = sorted(uploads, key=lambda u: (parse(u.modified_at), u.source, u.notebook_digest))
    modified_at = parse(ordered[0].modified_at)
    order = (
        max(trusted, default=modified_at),
        max(-1 if upload.sequence is None else upload.sequence for upload in uploads),
        max(upload.copy_number for upload in uploads),
    )
    # Copies from `submitted/` have no batch, and earlier releases removed their saved verdicts.
    latest = max(reversed(ordered), key=lambda upload: bool(upload.batch_id))
    return Attempt(
        latest.content_id,
        max(ordered, key=lambda upload: (upload.sequence or 0, upload.submitted_at)),
        latest.notebook_digest,
        ordered,
        min(trusted, default=None),
        bool(trusted and untimed and min(untimed) < min(trusted)),
        modified_at,
        order,
    )


def _count_days_late(attempt: Attempt, student: str, policy: Policy) -> int | None:
    lesson = attempt.upload.lesson
    deadline = policy.get_deadline(lesson, student)
    days_late = None
    if deadline and attempt.submitted_at:
        days_late = policy.count_days_late(attempt.submitted_at, deadline)
        if days_late and attempt.has_earlier_upload:
            days_late = None
    is_on_time_in_canvas = attempt.order[1] >= 0 and not attempt.is_flagged_late
    if deadline and days_late is None and is_on_time_in_canvas:
        days_late = 0
    return 0 if days_late == 0 else policy.days_late.get((lesson, student), days_late)


def select_candidates(attempts: list[Attempt], student: str, policy: Policy) -> list[Attempt]:
    """Return the attempts that may count. Of several, the one with the highest total counts."""
    lesson = attempts[0].upload.lesson
    if chosen_id := policy.chosen_attempts.get((lesson, student)):
        if chosen := [attempt for attempt in attempts if attempt.id == chosen_id]:
            return chosen
        raise ValueError(
            f"{POLICY_NAME}: chosen_attempts: {student} has no attempt {chosen_id!r} for {lesson}. "
            f"Expected one of: {', '.join(attempt.id for attempt in attempts)}."
        )
    answered = [attempt for attempt in attempts if not attempt.is_untouched]
    if not answered:
        return attempts[-1:]
    if policy.attempt == "best":
        return answered
    return [attempt for attempt in answered if attempt.order == answered[-1].order]


def find_unresolved(
    problems: Iterable[StoredUpload], attempts: list[Attempt], policy: Policy
) -> list[StoredUpload]:
    """Return one upload for each of a student's `problems` that no attempt has resolved.

    Any attempt resolves "missing". An unrecognised file is resolved by an attempt that the platform
    received later, or by one that is not older and came without that file.
    """
    groups = defaultdict(list)
    for upload in problems:
        key = (upload.content_id, upload.file_name) if upload.status != "missing" else ()
        groups[upload.lesson, key].append(upload)
    unresolved = {}
    for (lesson, _), group in groups.items():
        problem = _merge_uploads(group, policy)
        batch_ids = {upload.batch_id for upload in group}
        is_ordered_by_platform = problem.submitted_at or problem.order[1] >= 0
        if not any(
            (problem.upload.status == "missing" and lesson)
            or (is_ordered_by_platform and attempt.order[:2] > problem.order[:2])
            or (
                attempt.order[:2] >= problem.order[:2]
                and any(upload.batch_id not in batch_ids for upload in attempt.uploads)
            )
            for attempt in attempts
            if lesson in ("", attempt.upload.lesson)
        ):
            unresolved[problem.order, problem.id, lesson, problem.upload.source] = problem.upload
    # Of several files with one name, the latest is reported.
    uploads = (unresolved[key] for key in sorted(unresolved))
    return list({(u.lesson, u.status, u.file_name): u for u in uploads}.values())

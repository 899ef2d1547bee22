"""What `use` returns: a function that is never stale, and works wherever the library's does."""

import sys
from typing import Any

import torch

from ..notebook.interrupts import print_once
from .answers import Answer, get_session
from .conversion import find_device, get_signature, may_require_gradient
from .guards import TooSlow, time_limit
from .verdicts import describe_error

CALL_TIMEOUT_SECONDS = 30  # the slowest call of a lesson's own answer takes about 1 s


class Implementation:
    """Calls the student's answer while that passes its check, and otherwise the reference.

    A check tries small, contiguous CPU tensors and accepts any array-like result. So the result is
    converted, and an answer that raises is called again with arguments like the check's. If that
    fails too, or the answer lacks a gradient that is needed, the reference is used, with a message.
    """

    def __init__(self, answer: Answer) -> None:
        self.answer, self.__name__ = answer, answer.exercise.name
        self._description = self.describe()
        # These two hold for one cell and one version of the code.
        self._scope: tuple[int, str | None] | None = None
        self._converts_arguments = self._has_failed = False

    def describe(self) -> str:
        """Return a sentence that says which implementation is in effect."""
        if not self.answer.verdict.passed:
            return f"Using the library's {self.__name__} until yours passes its check."
        if names := " and ".join(self.answer.substituted_names):
            return f"Using your {self.__name__}, with the library's {names}."
        return f"Using your {self.__name__}."

    def __call__(self, *positional: Any, **options: Any) -> Any:
        answer, signature = self.answer, get_signature(self.answer.exercise)
        arguments = signature.bind(positional, options)
        if answer.session.is_checking:  # another answer calls this one, as it will in grading
            return answer.exercise.reference(*arguments, **options)
        is_passed = answer.update_if_stale().passed
        self._report_change()
        if self._scope != (scope := (answer.session.cells.event_count, answer.code_hash)):
            self._scope, self._converts_arguments, self._has_failed = scope, False, False
        if not is_passed or self._has_failed or self._lacks_gradient(arguments):
            return answer.exercise.reference(*arguments, **options)
        try:
            with time_limit(CALL_TIMEOUT_SECONDS):
                return signature.convert_result(self._call_answer(arguments, options), arguments)
        except (Exception, TooSlow) as error:
            return self._call_reference_after(error, arguments, options)

    def get_hash_state(self) -> tuple[str, str | None]:
        state = self.__name__, self.answer.get_hash_state()
        self._report_change()  # a result from the cache makes no call
        return state

    def __repr__(self) -> str:
        return f"use({self.__name__!r})"

    def __deepcopy__(self, memo: dict[int, Any]) -> "Implementation":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _load_implementation, (self.answer.session.lesson, self.__name__)

    def _report_change(self) -> None:
        """In each later cell, correct what `use` printed if that is no longer true."""
        if (description := self.describe()) != self._description:
            print_once(description)

    def _lacks_gradient(self, arguments: list[Any]) -> bool:
        exercise = self.answer.exercise
        if not (exercise.differentiable and torch.is_grad_enabled()):
            return False
        for index, name in enumerate(get_signature(exercise).argument_names[: len(arguments)]):
            if may_require_gradient(arguments[index]) and not self.answer.has_usable_gradient(
                index
            ):
                print_once(
                    f"Using the library's {exercise.name} here. Yours has the right values, but "
                    f"training needs its gradient for `{name}`, which is missing or not finite. "
                    "Look for .detach(), .data, an assignment in place, or a root of zero."
                )
                return True
        return False

    def _call_answer(self, arguments: list[Any], options: dict[str, Any]) -> Any:
        if not self._converts_arguments:
            try:
                return self.answer.call(*arguments, **options)
            except Exception:
                self._converts_arguments = True
        exercise = self.answer.exercise
        converted = get_signature(exercise).convert_arguments(arguments, exercise.differentiable)
        result = self.answer.call(*converted, **options)
        if (device := find_device(arguments)).type != "cpu":
            print_once(
                f"Your {exercise.name} fails on {device.type}, so it runs on the CPU, which is "
                "slower. Give new tensors the `device=` of an argument, and avoid NumPy."
            )
        return result

    def _call_reference_after(
        self, error: BaseException, arguments: list[Any], options: dict[str, Any]
    ) -> Any:
        """If the reference raises too, the caller's arguments are at fault and not the answer."""
        self._converts_arguments = False
        result = self.answer.exercise.reference(*arguments, **options)
        self._has_failed = True
        cause = (
            f"Your code was stopped after {CALL_TIMEOUT_SECONDS} s. Replace loops over single "
            "elements by tensor operations."
            if isinstance(error, TooSlow)
            else describe_error(error)
        )
        shapes = ", ".join(str(tuple(a.shape)) for a in arguments if isinstance(a, torch.Tensor))
        print_once(
            f"Using the library's {self.__name__} here. Yours passes its check, but failed on "
            f"this cell's arguments{f', of shape {shapes}' if shapes else ''}. {cause}"
        )
        return result


def _load_implementation(lesson: str, name: str) -> Implementation:
    """A cached model that holds an implementation gets that of the running notebook."""
    answer = get_session(lesson, vars(sys.modules["__main__"])).answers[name]
    answer.update()
    return Implementation(answer)

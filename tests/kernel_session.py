"""A real Jupyter kernel that tests drive cell by cell, as a student does."""

import hashlib
import json
import re
from contextlib import contextmanager
from typing import NamedTuple

from jupyter_client.manager import start_new_kernel

# A progress bar's frames, and the notes on where a result came from.
_VOLATILE_TEXT = re.compile(
    r"\r?(?:Preparing:)? *\d+%\|[^\r\n]*\n?|(?:Loaded finished training|Resuming after epoch).*\n"
)
# After `_interrupt.step_count = n`, the n-th optimizer step sends the signal of Jupyter's button.
_INTERRUPT_HOOK = """
def _interrupt(*_):
    import signal
    _interrupt.step_count -= 1
    if _interrupt.step_count == 0:
        signal.raise_signal(signal.SIGINT)
_interrupt.step_count = 0
__import__("torch.optim.optimizer", fromlist=["_"]).register_optimizer_step_post_hook(_interrupt);
"""


class CellResult(NamedTuple):
    status: str  # "ok" or "error"
    text: str  # printed text, and the plain form of each displayed value
    figures: list[str]  # a hash of each displayed value that is more than text
    errors: list[str]  # tracebacks, and anything on stderr

    @property
    def stable_output(self):
        """What must be equal when the cell runs again."""
        return _VOLATILE_TEXT.sub("", self.text).replace("\r", "").split(), self.figures


class KernelSession:
    def __init__(self, client):
        self._client = client

    def execute(self, source, interrupt_at_step=0):
        if interrupt_at_step:
            self.execute(f"_interrupt.step_count = {interrupt_at_step}")
        texts, figures, errors = [], [], []

        def collect_output(message):
            content = message["content"]
            if message["msg_type"] == "stream":
                (texts if content["name"] == "stdout" else errors).append(content["text"])
            elif message["msg_type"] == "error":
                errors.append("\n".join(content["traceback"]))
            elif message["msg_type"] in ("display_data", "execute_result"):
                data = dict(content["data"])
                texts.append(data.pop("text/plain", "") + "\n")
                if data:
                    figures.append(hashlib.sha256(json.dumps(data).encode()).hexdigest()[:8])

        reply = self._client.execute_interactive(
            source, output_hook=collect_output, allow_stdin=False, stop_on_error=False, timeout=900
        )
        if interrupt_at_step:
            self.execute("_interrupt.step_count = 0")
        return CellResult(reply["content"]["status"], "".join(texts), figures, errors)

    def count_optimizer_steps(self):
        """Return the number of steps since the start or the last `interrupt_at_step`."""
        return int(self.run("print(-_interrupt.step_count)").text)

    def run(self, source):
        """Like `execute`, for a cell that must succeed."""
        result = self.execute(source)
        assert result.status == "ok" and not result.errors, "\n".join([source, *result.errors])
        return result


@contextmanager
def start_session(directory):
    manager, client = start_new_kernel(cwd=directory)
    try:
        session = KernelSession(client)
        session.run(_INTERRUPT_HOOK)
        yield session
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)

"""What `jit` says when it cannot compile."""

from __future__ import annotations

from autodiff.core.origin import Line


class CompileError(RuntimeError):
    """`jit(f, strict=True)` met something that it cannot compile."""


class CompileWarning(UserWarning):
    """A jitted function runs plainly: the same answer, more slowly."""


class Refusal(BaseException):
    """Why a call cannot be compiled. It is no Exception, so that a user's `except` lets it through.

    One that is `passing` may be gone by the next call, as lazy initialisation is.
    """

    def __init__(self, reason: str, line: Line | None = None, passing: bool = False) -> None:
        super().__init__(reason)
        self.reason = reason
        self.line = line
        self.passing = passing

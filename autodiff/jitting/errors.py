"""What `jit` says when it cannot compile."""

from __future__ import annotations

from autodiff.core.origin import Line


class CompileError(RuntimeError):
    """`jit(f, strict=True)` met something that it cannot compile."""


class CompileWarning(UserWarning):
    """A jitted function runs plainly: the same answer, more slowly."""


class Refusal(BaseException):
    """Why a call cannot be compiled. It is no Exception, so that a user's `except` lets it through."""

    def __init__(self, reason: str, line: Line | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.line = line


class Doubt(Refusal):
    """A refusal that may be gone by the next call, as lazy initialisation is. It counts if it repeats."""


class Setback(Refusal):
    """This call is a poor one to compile from, through no fault of the function. The user is not told."""


class TooLarge(Refusal):
    """A refusal that no other choice of inputs would avoid."""

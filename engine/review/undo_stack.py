"""Which review steps are in effect, replayed from their transitions."""

from typing import Any, Literal, NamedTuple


class StepTransition(NamedTuple):
    time: float
    action: Literal["do", "undo", "redo"]
    step: str


class UndoStack:
    """Track steps by ID, so that neither another window nor a lost line shifts the target of an undo."""

    def __init__(self) -> None:
        self.done: dict[str, None] = {}  # An ordered set, the latest last.
        self.undone: dict[str, None] = {}
        self.redoable: list[str] = []
        self.time = 0.0  # Of the last transition.

    @classmethod
    def from_tuple(cls, values: tuple[Any, ...]) -> "UndoStack":
        stack = cls()
        done, undone, redoable, stack.time = values
        stack.done, stack.undone, stack.redoable = dict(done), dict(undone), list(redoable)
        return stack

    def to_tuple(self) -> tuple[Any, ...]:
        return self.done, self.undone, self.redoable, self.time

    def apply_transition(self, transition: StepTransition) -> None:
        self.time, action, step = transition
        if action == "do":
            self.done[step] = None
            self.undone.pop(step, None)
            self.redoable = []
        elif action == "undo" and step in self.done:
            self.undone[step] = self.done.pop(step)
            self.redoable.append(step)
        elif action == "redo" and step in self.undone:
            self.done[step] = self.undone.pop(step)
            self.redoable = [other for other in self.redoable if other != step]

"""The registry of running tasks, which a front end displays as progress."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(eq=False)
class Task:
    """A running task. `detail` describes its progress, and may be assigned at any time."""

    description: str
    detail: str = ""


_running_tasks: list[Task] = []


@contextmanager
def track_task(description: str) -> Iterator[Task]:
    """Register a task for the `with` block. `description` is a phrase like "Reading motor.csv"."""
    _running_tasks.append(task := Task(description))
    try:
        yield task
    finally:
        _running_tasks.remove(task)


def describe_current_task() -> str | None:
    """Return the description and detail of the newest running task on any thread, or None."""
    for task in _running_tasks[-1:]:  # a copy, since another thread may remove it
        return ": ".join(filter(None, (task.description, task.detail)))
    return None

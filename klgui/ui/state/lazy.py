"""Deferred access to `tasks`, as ``lazy.tasks``.

Importing `tasks` imports numba and SciPy, which would delay the first paint. Its first use is on a worker.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from klgui.ui.state import tasks as tasks
else:

    def __getattr__(name: str) -> object:
        if name != "tasks":
            raise AttributeError(name)
        from klgui.ui.state import tasks

        return tasks

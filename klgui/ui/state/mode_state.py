"""The undoable state of a mode, and the model that is fitted from it. Independent of Qt."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self, runtime_checkable

from klgui.data.dataset import Dataset
from klgui.runtime.progress import Progress

if TYPE_CHECKING:
    from klgui.model.fitting.context import FitContext
    from klgui.model.image_model import ImageModel


class ModeState(Protocol):
    """An immutable entry of `UndoState.mode_states`. Its class is listed in `restoring.MODE_STATE_TYPES`.

    A call of the class without arguments gives the initial state. The conversions run on a worker, also to transfer
    the state to the same files under other load options.
    """

    key: ClassVar[str]
    """The key in the saved view state. For a state with a model, it equals the model's `task`."""

    def to_view_state(self, data: Dataset) -> dict[str, Any]:
        """Return JSON values, which are part of the saved format. The state refers to the samples of `data`."""

    @classmethod
    def from_view_state(cls, state: Mapping[str, Any], data: Dataset) -> Self:
        """Invert `to_view_state`. `data` may have other samples than when the state was saved."""


@runtime_checkable
class FittableModeState(ModeState, Protocol):
    """A mode state whose model is saved with the analysis."""

    def fit_model(self, context: FitContext, previous: FittedMode | None, progress: Progress) -> ImageModel:
        """Fit on a worker, or raise InputError. `previous` is the last fit on the same `context`, for reuse."""


@dataclass(frozen=True, eq=False)
class FittedMode:
    """A model, with the state and the edited data that it was fitted from."""

    state: ModeState
    context: FitContext
    model: ImageModel


class ModeModelCache:
    """The last fitted model of each mode of one document. Safe on a worker."""

    def __init__(self) -> None:
        self._entries: dict[str, FittedMode] = {}

    def add_model(self, fitted: FittedMode) -> None:
        """Replace the entry of the mode of `fitted`."""
        self._entries[fitted.state.key] = fitted

    def ensure_model(self, state: FittableModeState, context: FitContext, progress: Progress) -> ImageModel:
        """Return the model of `state` on `context`, and fit it unless it is cached."""
        entry = self._entries.get(state.key)
        previous = entry if entry and entry.context is context else None
        if previous and previous.state is state:
            return previous.model
        model = state.fit_model(context, previous, progress)
        progress.check_cancelled()
        self.add_model(FittedMode(state, context, model))
        return model

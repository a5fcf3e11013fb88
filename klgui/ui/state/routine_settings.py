"""What the window remembers of each locked model. It is a preference, since the model's file must not change."""

from dataclasses import asdict, dataclass

from klgui.ui.state import preferences

_PREFERENCE_NAME = "routine"


@dataclass(frozen=True)
class RoutineSettings:
    log_path: str = ""
    watched_directory: str = ""
    is_watching: bool = False
    threshold: float = 0.5
    """Samples with a lower confidence are to be reviewed."""


def read_routine_settings() -> dict[str, RoutineSettings]:
    """Return the settings by model id."""
    entries = preferences.read_preference(_PREFERENCE_NAME, {})
    return {model_id: RoutineSettings(**values) for model_id, values in entries.items()}


def write_routine_settings(model_id: str, settings: RoutineSettings) -> None:
    """Store the settings of one model."""
    entries = preferences.read_preference(_PREFERENCE_NAME, {})
    preferences.write_preference(_PREFERENCE_NAME, entries | {model_id: asdict(settings)})

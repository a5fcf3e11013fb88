"""The published weights in the Hugging Face cache. This is the only module that opens a network connection."""

from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from threading import Thread
from types import ModuleType
from typing import Any, Self

from klgui.runtime.errors import InputError
from klgui.runtime.extras import format_install_command
from klgui.runtime.messages import tr
from klgui.runtime.progress import Progress

REPOSITORY = "facebook/dinov2-small"
REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
FILE_NAME = "model.safetensors"
FILE_DIGEST = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"
FILE_BYTES = 88_249_960
FILE_MEGABYTES = round(FILE_BYTES / 1e6)
DIRECTORY_VARIABLE = "KLGUI_NETWORK_DIRECTORY"
"""The environment variable that names a directory of weights, for computers that are offline."""

_POLL_INTERVAL_S = 0.05
_MAX_TIMEOUT_S = 86_400


def import_extra_module(name: str) -> ModuleType:
    """Import a module of the `network` extra. Raise InputError with the install command if it is missing."""
    try:
        return import_module(name)
    except ImportError:
        raise InputError(
            "The pretrained network needs the network extra. Install it with: {command}",
            code="network_extra_missing",
            command=format_install_command("network"),
        ) from None


def find_cached_file() -> Path | None:
    """Return the path of the published weights if they have been downloaded. It opens no connection."""
    path = import_extra_module("huggingface_hub").try_to_load_from_cache(REPOSITORY, FILE_NAME, revision=REVISION)
    return Path(path) if isinstance(path, str) else None


def download_file(progress: Progress) -> Path:
    """Download the published weights, replacing any cached copy, and return their path."""
    hub, result = import_extra_module("huggingface_hub"), Future[str]()
    task = tr("Downloading the network ({size} MB)", size=FILE_MEGABYTES)
    progress.report_progress(task)

    class ProgressBar:
        """The part of tqdm's interface that a download uses. A cancellation in `update` aborts the transfer."""

        def __init__(self, initial: int = 0, **_: Any) -> None:
            self._byte_count = initial

        def __enter__(self) -> Self:
            return self

        def __exit__(self, *_: object) -> None:
            pass

        def update(self, byte_count: int) -> None:
            self._byte_count += byte_count
            progress.report_progress(task, self._byte_count / FILE_BYTES)

    def run_download() -> None:
        options = {"revision": REVISION, "force_download": True, "token": False, "tqdm_class": ProgressBar}
        try:
            with _configure_client():
                path = hub.hf_hub_download(REPOSITORY, FILE_NAME, **options)
            result.set_result(path)
        except Exception as error:
            result.set_exception(error)

    # On its own thread, so that a stalled connection delays neither a cancellation nor the exit.
    Thread(target=run_download, name="klgui-download", daemon=True).start()
    while not wait([result], _POLL_INTERVAL_S).done:
        progress.check_cancelled()
    progress.check_cancelled()
    if error := result.exception():
        while error.__cause__:
            error = error.__cause__
        raise InputError(
            "The network could not be downloaded ({reason}). Check the connection and try again, or copy {file} of "
            "{repository} from Hugging Face into a directory, and set the environment variable {variable} to it.",
            code="network_download_failed",
            reason=str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__,
            file=FILE_NAME,
            repository=REPOSITORY,
            variable=DIRECTORY_VARIABLE,
        ) from error
    return Path(result.result())


@contextmanager
def _configure_client() -> Iterator[None]:
    """Override the settings of huggingface_hub for which a download has no parameter.

    A Xet transfer ignores the exceptions of its progress callback, so it could not be cancelled. A timeout above
    24 days, which an environment may set to mean "none", overflows the socket selector.
    """
    constants = vars(import_module("huggingface_hub.constants"))
    timeout_names = ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT")
    overrides = {name: min(constants[name], _MAX_TIMEOUT_S) for name in timeout_names} | {"HF_HUB_DISABLE_XET": True}
    previous = {name: constants[name] for name in overrides}
    constants.update(overrides)
    try:
        yield
    finally:
        constants.update(previous)

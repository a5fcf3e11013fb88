"""The exceptions that klgui raises deliberately."""

from klgui.runtime.messages import Message, tr


class InputError(ValueError):
    """Invalid input or settings. The message names the file, the position and the remedy.

    Parameters
    ----------
    template : str
        A template for `tr`, or a finished `Message`, which keeps its own code.
    code : str
        Language-independent identifier of the error.
    **parameters
        Values of the template's placeholders.
    """

    def __init__(self, template: str, /, *, code: str = "", **parameters: object) -> None:
        self.message = template if isinstance(template, Message) else tr(template, code=code, **parameters)
        super().__init__(self.message)

    @property
    def code(self) -> str:
        return self.message.code


class JobCancelledError(Exception):
    """The user cancelled the job."""

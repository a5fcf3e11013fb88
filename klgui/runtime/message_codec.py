"""Messages as JSON values that depend on no language, so that saved text is displayed in the reader's language."""

from numbers import Integral, Real
from string import Formatter
from typing import Any

from klgui.runtime.messages import Message, tr


def encode_message(value: object) -> Any:
    """Return the English template of a `Message` with its encoded parameters. Other values become numbers or text."""
    if isinstance(value, Message):
        parameters = {name: encode_message(parameter) for name, parameter in value.parameters.items()}
        return {"template": str(value.source_template), "parameters": parameters}
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    return str(value)


def decode_message(value: Any) -> Any:
    """Translate the output of `encode_message`. A template that is no longer in the catalog stays in English."""
    if not isinstance(value, dict):
        return value
    template, parameters = value["template"], value["parameters"]
    # A template from a file must not access attributes of its parameters.
    if parameters and any(name is not None and name not in parameters for _, name, _, _ in Formatter().parse(template)):
        return template
    return tr(template, **{name: decode_message(parameter) for name, parameter in parameters.items()})

"""Text for users, as gettext templates with named placeholders.

An f-string is formatted before it could be looked up in a catalog, so text for users passes through `tr` or
`tr_plural`. Logic reads `Message.code` and `Message.parameters`, never the text. Text that must be the same in every
language, such as an exported header, passes through `get_english` or is formatted within `format_in_english`.
"""

import gettext
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar

from klgui.runtime.language import CATALOG_DOMAIN, SOURCE_LANGUAGE, get_locale_directory, select_language

LANGUAGE = select_language()
"""The language of this process. It cannot change, since modules translate their constants on import."""
_CATALOG = gettext.translation(CATALOG_DOMAIN, get_locale_directory(), [LANGUAGE], fallback=True)
_formats_in_english = ContextVar("formats_in_english", default=False)


class Message(str):
    """Translated and formatted text that keeps its code and parameters."""

    code: str = ""
    """Language-independent identifier of an error or a note. Empty for labels."""
    parameters: Mapping[str, object] = {}
    template: str = ""
    """The translated template, so that the text can be formatted again with other parameter values."""
    source_template: str = ""
    """The English template."""


class _TranslatedMessage(Message):
    """A message in another language than English. Its overrides are too slow for `Message` itself."""

    def __format__(self, format_spec: str) -> str:
        return str.__format__(get_english(self) if _formats_in_english.get() else self, format_spec)

    def format(self, *_: object, **parameters: object) -> Message:
        return fill_template(self, **parameters)


def tr(template: str, /, *, code: str = "", **parameters: object) -> Message:
    """Translate a template, and format it with `str.format`.

    Parameters
    ----------
    template : str
        English text, as a string literal so that it can be extracted. Without `parameters` it is not formatted.
    code : str
        Identifier of an error or a note, in snake case.
    **parameters
        Values of the placeholders. They are inserted as text, and are never parsed as templates.
    """
    return _format_message(template, template and _CATALOG.gettext(template), code, parameters)


def tr_plural(singular: str, plural: str, count: int, /, *, code: str = "", **parameters: object) -> Message:
    """Like `tr`, with the form that suits `count`, which also fills the placeholder ``{count}``."""
    source_template, template = singular if count == 1 else plural, _CATALOG.ngettext(singular, plural, int(count))
    return _format_message(source_template, template, code, {"count": count, **parameters})


def fill_template(template: str, /, **parameters: object) -> Message:
    """Like `str.format`, but return a `Message`. `template` is an unformatted result of `tr`, or has no words."""
    source_template = template.source_template if isinstance(template, Message) else template
    return _format_message(source_template, str(template), get_message_code(template), parameters)


def format_in_english() -> AbstractContextManager[object]:
    """Return a context within which f-strings and `str.format` insert the English text of a `Message`."""
    return _formats_in_english.set(True)


def get_english(text: str) -> str:
    """Return the English text of a `Message`. Plain text, such as a user's, is returned unchanged."""
    if not isinstance(text, _TranslatedMessage):
        return text
    with format_in_english():
        return text.source_template.format_map(text.parameters) if text.parameters else text.source_template


def join_messages(separator: str, texts: Iterable[str]) -> Message:
    """Like `str.join`, but return a `Message`. `separator` must hold no brace."""
    parameters = {f"item_{index}": text for index, text in enumerate(texts)}
    return fill_template(separator.join(f"{{{name}}}" for name in parameters), **parameters)


def get_message_code(text: str) -> str:
    """Return the code of a `Message`, or an empty string for plain text."""
    return text.code if isinstance(text, Message) else ""


def format_names(names: Sequence[str], max_count: int = 8, quote: Callable[[str], str] = repr) -> str:
    """Join the first `max_count` names, and give the number of the others."""
    joined = ", ".join(map(quote, names[:max_count]))
    if len(names) <= max_count:
        return joined
    return tr("{names} and {count:,} more", names=joined, count=len(names) - max_count)


def format_quoted_names(names: Sequence[str], max_count: int = 4) -> str:
    """Join the first `max_count` names in typographic quotation marks, as a report prints them."""
    return format_names(names, max_count, "“{}”".format)


def _format_message(source_template: str, template: str, code: str, parameters: Mapping[str, object]) -> Message:
    if LANGUAGE == SOURCE_LANGUAGE:
        message = Message(template.format_map(parameters) if parameters else template)
    else:
        with _formats_in_english.set(False):  # the message may be cached beyond a `format_in_english` context
            message = _TranslatedMessage(template.format_map(parameters) if parameters else template)
    message.source_template = source_template
    message.code, message.parameters, message.template = code, parameters, template
    return message

"""The user's changes to an exported figure. They apply while it is painted, and never to the screen."""

import re
from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property


@dataclass(frozen=True)
class FigureStyle:
    """Replacements for the text, the size of the font and the colors. None keeps the figure's own value."""

    title: str | None = None
    axis_titles: tuple[str | None, str | None] = (None, None)
    font_size: float | None = None
    """In points on paper. Markers and lines scale with it."""
    class_colors: Mapping[int, str] = field(default_factory=dict)
    """Hex colors by class code."""
    channel_names: Mapping[str, str] = field(default_factory=dict)
    """New names by the names in the data."""
    literal_texts: Collection[str] = ()
    """Texts in which no channel is renamed, such as a class that is named after a channel."""

    def get_axis_title(self, axis_index: int, default: str) -> str:
        """Return the title of the x axis (`axis_index` 0) or the y axis (1)."""
        title = self.axis_titles[axis_index]
        return self.rename_channels(default) if title is None else title

    def rename_channels(self, text: str) -> str:
        """Replace each channel name that stands as a whole word in `text`."""
        if not self.channel_names or text in self.literal_texts or isinstance(text, LiteralText):
            return text
        return LiteralText(self._channel_pattern.sub(lambda match: self.channel_names[match[0]], text))

    @cached_property
    def _channel_pattern(self) -> re.Pattern[str]:
        """A name without a letter, such as "488", could be a number, so it matches only as a feature name's suffix."""
        return re.compile(
            "|".join(
                rf"(?<![\w−]){re.escape(name)}(?![\w−])"
                if any(map(str.isalpha, name))
                else rf"(?<=, ){re.escape(name)}$"
                for name in sorted(self.channel_names, key=len, reverse=True)
            )
        )


class LiteralText(str):
    """Text in which no channel is renamed, because the user typed it or because it is already renamed."""


DEFAULT_STYLE = FigureStyle()
_active_style = ContextVar("active_style", default=DEFAULT_STYLE)


def get_figure_style() -> FigureStyle:
    """Return the style of the figure that is being exported, or `DEFAULT_STYLE` on screen."""
    return _active_style.get()


def use_figure_style(style: FigureStyle) -> AbstractContextManager[object]:
    """Return a context within which `get_figure_style` returns `style`."""
    return _active_style.set(style)

"""User-facing metadata of a selectable method."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class MethodInfo:
    """Describe a selectable method, in translated text."""

    title: str
    description: str
    """One sentence, shown in the window."""
    report_template: str = field(default="", kw_only=True)
    """The whole sentence for a report's methods paragraph: a `str.format` template in which {r} is the recipe."""

"""The page template and the escaped elements that all HTML reports share."""

from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from html import escape

from klgui.runtime.messages import LANGUAGE, Message, tr
from klgui.version import __version__

_SECURITY_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.55 system-ui, sans-serif; color: #1c2430; max-width: 900px; margin: 40px auto; padding: 0 24px }
h1 { font-size: 28px; margin: 0; overflow-wrap: anywhere }
h2 { font-size: 19px; margin: 36px 0 12px; padding-bottom: 4px; border-bottom: 1px solid #d9dee6 }
h3 { font-size: 15px; margin: 22px 0 6px }
h2, h3 { break-after: avoid }
p, li { overflow-wrap: anywhere }
.quiet, figcaption { color: #566172 }
.result { margin: 24px 0 0; padding: 16px 22px; background: #eef4fb; border-left: 4px solid #1f66b3 }
.result p, .result ul { margin: 4px 0 }
.result b { font-size: 34px; line-height: 1.2; margin-right: 8px }
.beside { display: flex; flex-wrap: wrap; gap: 0 48px }
.wide { overflow-x: auto }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { padding: 4px 18px 4px 0; text-align: left; vertical-align: top; border-bottom: 1px solid #e8ebf0 }
th { color: #566172; font-weight: 600 }
td { overflow-wrap: break-word; max-width: 460px }
.bar { display: inline-block; width: 160px; height: 9px; background: #e8ebf0 }
.bar span { display: block; height: 100%; background: #1f66b3 }
.matrix th, .matrix td { padding: 5px 10px; text-align: center; border: 1px solid #e8ebf0 }
.matrix tr > :first-child { text-align: right }
.matrix td:has(span) { padding: 0 }
.matrix td span { display: block; padding: 5px 10px }
figure { margin: 0 0 24px; break-inside: avoid }
img { box-sizing: border-box; max-width: 100%; max-height: 560px; border: 1px solid #d9dee6 }
.panels { display: grid; grid-template-columns: 1fr 1fr; gap: 0 12px }
* { print-color-adjust: exact }
"""


class Html(str):
    """Markup. Any other string is text, which `make_tag` escapes."""


def make_tag(name: str, *children: str, **attributes: str) -> Html:
    """Return the element `name`. Attribute values, and children that are not `Html`, are escaped."""
    attribute_text = "".join(f' {key.rstrip("_")}="{escape(value)}"' for key, value in attributes.items())
    inner = "".join(child if isinstance(child, Html) else escape(child) for child in children)
    return Html(f"<{name}{attribute_text}>" if name == "img" else f"<{name}{attribute_text}>{inner}</{name}>")


def render_table(headers: Sequence[str], rows: Iterable[Sequence[str]], style: str = "plain") -> Html:
    """Render a table with the CSS class `style`."""
    head = make_tag("tr", *(make_tag("th", header) for header in headers))
    body = (make_tag("tr", *(make_tag("td", cell) for cell in row)) for row in rows)
    return make_tag("div", make_tag("table", head, *body, class_=style), class_="wide")


def render_note(text: str) -> Html:
    """Render a paragraph of secondary text."""
    return make_tag("p", text, class_="quiet")


def render_figure(title: str, png: bytes) -> Html:
    """Render an embedded PNG image with its caption."""
    source = f"data:image/png;base64,{b64encode(png).decode()}"
    return make_tag("figure", make_tag("img", src=source, alt=title), make_tag("figcaption", title))


def render_bar(fraction: float) -> Html:
    """Render a horizontal bar that is filled to `fraction`, from 0 to 1."""
    return make_tag("span", make_tag("span", style=f"width: {fraction:.1%}"), class_="bar")


def render_page(title: str, summary: Sequence[Html], sections: Mapping[Message, Sequence[Html]]) -> str:
    """Render a self-contained document. `sections` maps headings to elements; an empty section is omitted."""
    body = [
        make_tag("h1", title),
        render_note(tr("Made with klgui {version}", version=__version__)),
        *summary,
        *(make_tag("section", make_tag("h2", name), *elements) for name, elements in sections.items() if elements),
    ]
    return (
        f'<!DOCTYPE html>\n<html lang="{LANGUAGE.replace("_", "-")}"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_SECURITY_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"{make_tag('title', title)}<style>{_STYLE}</style></head>\n{make_tag('body', *body)}</html>\n"
    )

"""HTML in which every string is text, unless it was built here.

A report holds the words of users, models and tools, and is opened in a browser. `Html` marks what
is already safe, and any other string is escaped, so forgetting the mark shows a tag and never runs
one.
"""

import html
import json

from ..characters import readable
from ..terminal import printable


class Html(str):
    __slots__ = ()


def tag(name: str, /, *children: str | None, **attributes: object) -> Html:
    """`tag("p.note", words, data_at=1.5)`. Children that are None are left out."""
    name, *classes = name.split(".")
    if classes:
        attributes["class"] = " ".join(classes)
    opening = "".join(
        f' {key.replace("_", "-")}="{html.escape(printable(str(value)))}"'
        for key, value in attributes.items()
    )
    return Html(f"<{name}{opening}>{join(*children)}</{name}>")


def join(*children: str | None) -> Html:
    return Html("".join(c if isinstance(c, Html) else _text(c) for c in children if c))


def words(text: str) -> Html:
    """Someone's own text, in its own direction, which has no hold on what is around it."""
    return tag("bdi", spoken(text)) if text else Html()


def spoken(text: str) -> Html:
    """With its direction marks in force, so only for an element with a direction of its own."""
    return Html(html.escape(readable(text), quote=False))


def script_json(value: object) -> Html:
    """JSON that cannot end the element around it, and whose words a search still finds."""
    return Html(
        json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", r"\u003c")
    )


def _text(text: str) -> str:
    return html.escape("\n".join(map(printable, text.split("\n"))), quote=False)

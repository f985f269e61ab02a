"""The Jinja templates in hdl_templates/."""

import re
from importlib.resources import files
from typing import Any

import jinja2


def _markdown(text: str) -> str:
    """`text` on one line, with all that Markdown or HTML might act on as character references."""
    return re.sub(r"[^\w .,-]|\b_+|_+\b", lambda found: _references(found[0]), text)


def _references(text: str) -> str:
    return "".join(f"&#{ord(letter)};" if letter.isprintable() else " " for letter in text)


_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.FunctionLoader(
        lambda name: (files("twncc.hdl_templates") / name).read_text(encoding="utf-8")
    ),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_ENVIRONMENT.filters["markdown"] = _markdown


def render(name: str, /, **values: Any) -> str:
    """Fill in the template `name`.j2. Values are not escaped."""
    return _ENVIRONMENT.get_template(f"{name}.j2").render(**values)

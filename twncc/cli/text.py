"""Printing users' names and paths, so that none can start a line or command the terminal."""

import re


def printable(text: str) -> str:
    """`text` on one line, with each control character written as Python would escape it."""
    return "".join(
        character if character.isprintable() else repr(character)[1:-1] for character in text
    )


def printable_message(text: str) -> str:
    """A note or an error. Its own further lines are indented; any other newline is in a name."""
    return "\n".join(map(printable, re.split(r"\n(?=  )", text)))

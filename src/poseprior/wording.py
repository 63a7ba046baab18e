"""Numbers and names, as messages give them."""

from collections.abc import Sequence


def counted(number: int, noun: str) -> str:
    """Return "1 pose" or "2,000 poses"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Sequence[str], most: int = 8) -> str:
    """List at most so many names, as in "nose, tail and 3 more"."""
    rest = len(names) - most
    return ", ".join(names[:most]) + (f" and {rest:,} more" if rest > 0 else "")


def option(name: str) -> str:
    """Name an option for the command and for Python alike: "--hold-out (hold_out= in Python)"."""
    return f"--{name.replace('_', '-')} ({name}= in Python)"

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


def table(rows: Sequence[Sequence[str]], alignment: str) -> str:
    """Set rows in columns. ``alignment`` has a "<" (left) or ">" (right) for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    layout = "  ".join(f"{{:{side}{width}}}" for side, width in zip(alignment, widths, strict=True))
    return "\n".join(layout.format(*row).rstrip() for row in rows)

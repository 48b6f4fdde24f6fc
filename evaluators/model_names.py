"""Comparing the names that a server gives its model in replies."""

import re

# A date (2024-08-06, 20241022, 0613), a revision number (001), or the tag `latest`.
_VERSION_SUFFIX = re.compile(r"[-@:](?:(\d{4}-\d\d-\d\d|\d{8}|\d{4}|0\d\d)|latest)$")


def is_same_model(first: str, second: str) -> bool:
    """Whether the names differ only in case, or by a provider prefix or a version that one omits.

    `openai/gpt-4o` matches `gpt-4o-2024-08-06`. Two different snapshots do not match.
    """
    (first, first_version), (second, second_version) = map(split_version, (first, second))
    if first_version and second_version and first_version != second_version:
        return False
    return f"/{first}".endswith(f"/{second}") or f"/{second}".endswith(f"/{first}")


def split_version(name: str) -> tuple[str, str | None]:
    """Return the lowercase name without its version suffix, and the version if it has one."""
    match = _VERSION_SUFFIX.search(name := name.lower())
    return (name[: match.start()], match[1]) if match else (name, None)

"""Hides passwords, keys and tokens, since people share reports."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

HIDDEN = "***"

_NAME = re.compile(
    r"pass(?:w|phrase|code)|secret|credential|webhook|authoriz|(?:api|access)_?(?:key|token)"
    r"|(?:key|token|(?:^|_)(?:pass|pwd?|auth|cookie|creds|dsn|jwt|pat|sas|sig|signature|bearer))"
    r"(?:_id|_str|_value|_?\d+)?$"
)
# These name a column, a field, a tokenizer's symbol or a number.
_HARMLESS_NAME = re.compile(
    r"(?:^|_)(?:(?:pad|eos|bos|unk|cls|sep|mask|start|end|stop)_token(?:_id)?"
    r"|(?:label|image|text|target|input|output|sort|metric|data|cache)_key)$"
    r"|(?:^|_)(?:max|min|num|n)_(?:key|token)$|_(?:size|len|length|dim)$"
)
# A flag, or a setting as in `WANDB.API_KEY value`.
_OPTION = re.compile(r"-[\w.-]+|\w+[._][\w.]+|[A-Z]+")
_VALUE = r"""(?P<value>"[^"]*"|'[^']*'|(?:\\.|[^\s"',;&}])+)"""
# As in a shell's `-c`, JSON, a header or a URL's query.
_ASSIGNMENTS = (
    re.compile(
        rf"""(?<![\w.-])(?=(?P<name>[\w.-]+)["']?\s*[=:]\s*(?:(?:Bearer|Basic) )?{_VALUE})"""
    ),
    re.compile(rf"(?<!\S)(?=(?P<name>--?[\w.-]+)\s+(?!--){_VALUE})"),
)
_SELF_EVIDENT = re.compile(
    r"://[^/\s:@]*:(?!\d+/)(?P<password>[^\s]+)@|://(?P<user>[^/\s:@]{16,})@"
    r"|\b(?P<token>(?:hf_|gh[pousr]_|github_pat_|wandb_v1_)\w{20,}|(?:sk|glpat|xox[a-z])-[\w-]{20,}"
    r"|(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{35}|eyJ[\w-]+\.eyJ[\w-]+\.[\w-]+)"
    r"|hooks\.slack\.com/services/(?P<hook>[\w/]+)"
    r"|\bwandb login (?:--\w+ )*(?P<wandb>[\w-]{8,})"
)
_SWITCHES = ("", "true", "false", "none", "null")
_SHORTEST_IN_ENVIRONMENT = 8


class Secrets:
    """The values that a command or its environment passes under a name such as `--api-key`."""

    def __init__(self, words: Sequence[str], environment: Mapping[str, str]) -> None:
        values = set(_in_command(words))
        values.update(
            value
            for name, value in environment.items()
            if _is_secret(name) and name != "PWD" and len(value) >= _SHORTEST_IN_ENVIRONMENT
        )
        # A program that prints its arguments may do so with their escapes.
        values.update([repr(value)[1:-1] for value in values])
        secrets = (value for value in values if value.lower() not in _SWITCHES)
        longest_first = sorted(secrets, key=len, reverse=True)
        self._patterns = [re.compile(_occurrence(value)) for value in longest_first]

    def hide(self, text: str) -> str:
        for pattern in self._patterns:
            text = pattern.sub(HIDDEN, text)
        return text


def _in_command(words: Sequence[str]) -> Iterator[str]:
    for word, following in pairwise(words):
        if _OPTION.fullmatch(word) and _is_secret(word) and not following.startswith("--"):
            yield following
    for word in words:
        name, _, value = word.partition("=")
        if re.fullmatch(r"[\w.+-]+", name) and _is_secret(name):
            yield value
        for pattern in _ASSIGNMENTS:
            named = (each for each in pattern.finditer(word) if _is_secret(each["name"]))
            yield from (each["value"].strip("\"'") for each in named)
        yield from (each[each.lastindex or 0] for each in _SELF_EVIDENT.finditer(word))


def _is_secret(name: str) -> bool:
    parts = re.sub(r"(?<=[a-z])(?=[A-Z])|[.+-]", "_", name).lower().strip("_")
    return bool(_NAME.search(parts)) and not _HARMLESS_NAME.search(parts)


def _occurrence(value: str) -> str:
    """A short value is hidden only where it stands alone, as it may be part of any word."""
    escaped = re.escape(value)
    is_short = len(value) < _SHORTEST_IN_ENVIRONMENT
    return rf"(?<![^\W_]){escaped}(?![^\W_])" if is_short else escaped

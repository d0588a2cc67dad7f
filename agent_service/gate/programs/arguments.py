"""Sorts a program's arguments into options and operands, as getopt would."""

from collections.abc import Container
from dataclasses import dataclass, field


@dataclass
class Arguments:
    words: list[str]
    # Each option, with the values that it was given. "-rf" is there as "-r", "-f" and "-rf".
    options: dict[str, list[str]] = field(default_factory=dict)
    operands: list[str] = field(default_factory=list)
    # Where each operand is in `words`.
    places: list[int] = field(default_factory=list)
    _valueless: set[int] = field(default_factory=set)

    def has(self, *names: str) -> bool:
        """A long option may be cut short."""
        return any(name in self.options or self._abbreviations(name) for name in names)

    def values(self, *names: str) -> list[str]:
        given = [
            each for name in names for each in ([name] if name in self.options else self._abbreviations(name))
        ]
        return [value for name in given for value in self.options[name]]

    def after_option(self, operand: int) -> bool:
        """Whether the operand may really be the value of an option that isn't known to take one."""
        return self.places[operand] - 1 in self._valueless

    def from_operand(self, operand: int) -> list[str]:
        return self.words[self.places[operand] :] if operand < len(self.places) else []

    def _abbreviations(self, name: str) -> list[str]:
        return [each for each in self.options if len(each) > 3 and each[1] == "-" and name.startswith(each)]


def parse_arguments(
    words: list[str], with_value: Container[str] = (), stop_after: int | None = None, *, clusters: bool = True
) -> Arguments:
    """Past `stop_after` operands, the next one ends the options: the rest is another program's."""
    parsed = Arguments(words)
    index, in_options = 0, True
    while index < len(words):
        word = words[index]
        if not in_options or len(word) < 2 or word[0] != "-":
            parsed.operands.append(word)
            parsed.places.append(index)
            in_options = in_options and (stop_after is None or len(parsed.operands) <= stop_after)
        elif word == "--":
            in_options = False
            parsed.options["--"] = []
        else:
            name, equals, value = word.partition("=")
            parsed.options.setdefault(name, [])
            if clusters and word[1] != "-" and name not in with_value:
                name, equals, value = _cluster(word, with_value, parsed)
            if not equals and name in with_value and index + 1 < len(words):
                index += 1
                equals, value = "=", words[index]
            if equals:
                parsed.options[name].append(value)
            else:
                parsed._valueless.add(index)
        index += 1
    return parsed


def _cluster(word: str, with_value: Container[str], parsed: Arguments) -> tuple[str, str, str]:
    for place, letter in enumerate(word[1:], 2):
        if letter == "=":
            return word.partition("=")
        parsed.options.setdefault(f"-{letter}", [])
        if f"-{letter}" in with_value:
            return f"-{letter}", "=" * bool(word[place:]), word[place:]
    return word, "", ""

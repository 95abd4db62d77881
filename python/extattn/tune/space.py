"""The parameters that a schedule declares, and the schedules that they span."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from .schedule import Parameters


@dataclass(frozen=True)
class Parameter:
    name: str
    choices: list[str]  # the likeliest first
    when: list[str]  # an earlier parameter, and the values of it that give this one a say

    def counts_in(self, parameters: Parameters) -> bool:
        return not self.when or parameters.get(self.when[0]) in self.when[1:]


class Space:
    def __init__(self, declarations: str) -> None:
        """Takes the lines of the planner's parameters.txt."""
        lines = (line.split(":") for line in declarations.splitlines())
        declared = {name: Parameter(name, *(s.split() for s in rest)) for name, *rest in lines}
        self.engines = declared.pop("engine").choices
        self.parameters = list(declared.values())

    def pick(self, choose: Callable[[Parameter], str]) -> Parameters:
        picked: Parameters = {}
        for parameter in self.parameters:
            if parameter.counts_in(picked):
                picked[parameter.name] = choose(parameter)
        return picked

    def completed(self, some: Parameters) -> Parameters:
        return self.pick(lambda parameter: some.get(parameter.name, parameter.choices[0]))

    def starts(self) -> list[Parameters]:
        """The shipped schedule, then its likes for the first choice, on which the rest depend."""
        first = self.parameters[0]
        return [self.completed({first.name: choice}) for choice in first.choices[:3]]

    def neighbours(self, of: Parameters, rng: random.Random) -> Iterator[Parameters]:
        """Each that differs in one choice, in an order that favours the likelier choices."""
        changes = [
            (rng.random() * (rank + 2), parameter.name, choice)
            for parameter in self.parameters
            if parameter.name in of
            for rank, choice in enumerate(parameter.choices)
            if choice != of[parameter.name]
        ]
        return (self.completed(of | {name: choice}) for _, name, choice in sorted(changes))


def first_untried(
    candidates: Iterator[Parameters], tried: Sequence[Parameters]
) -> Parameters | None:
    known = {frozenset(each.items()) for each in tried}
    return next((each for each in candidates if frozenset(each.items()) not in known), None)

"""The report's sections. Each takes the figures that it knows, and the last takes the rest."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ..document import Block, Section
from ..runs import Point, Run
from ..scope import OF_MODELS, Scope
from . import errors, guide, listings, overview, peers, roofline, scaling, tuning

Select = Callable[[Run], list[Point]]
Build = Callable[[Run, list[Point]], list[Block]]


def build(runs: list[Run]) -> list[Section]:
    left = list(runs)

    def take(select: Select, blocks_of: Build) -> list[Block]:
        blocks = []
        for index, run in enumerate(left):
            points = select(run)
            blocks += blocks_of(runs[index], points)
            taken = {point.identity for point in points}
            left[index] = replace(run, points=[p for p in run.points if p.identity not in taken])
        return blocks

    def of(*metrics: str) -> Select:
        return lambda run: [point for point in run.points if point.metric in metrics]

    def speed(scope: Scope) -> list[Block]:
        return take(peers.selector(scope), partial(peers.blocks, scope))

    def unmeasured(run: Run) -> list[Point]:
        return [point for point in run.points if point.kind != "measured"]

    sections = [
        replace(peers.MODELS, blocks=speed(Scope.MODEL)),
        replace(peers.LAYERS, blocks=speed(Scope.LAYER)),
        replace(
            peers.TRAINING_STEPS, blocks=speed(Scope.TRAINING_MODEL) + speed(Scope.TRAINING_LAYER)
        ),
        replace(listings.MODELS, blocks=take(of(*OF_MODELS), listings.model_blocks)),
        replace(roofline.SECTION, blocks=take(roofline.select, roofline.blocks)),
        replace(scaling.TIME, blocks=take(scaling.selector("time"), scaling.blocks)),
        replace(
            scaling.MEMORY,
            blocks=take(scaling.selector("memory"), scaling.blocks)
            + take(of("memory"), listings.blocks),
        ),
        replace(errors.SECTION, blocks=take(of("error"), errors.blocks)),
        replace(listings.SIZES, blocks=take(of("size"), listings.size_blocks)),
        replace(listings.UNMEASURED, blocks=take(unmeasured, listings.blocks)),
        replace(tuning.SECTION, blocks=[block for run in runs for block in tuning.blocks(run)]),
    ]
    absent = [section.title for section in sections if not section.blocks]
    sections = [section for section in sections if section.blocks]
    if others := take(lambda run: run.points, listings.blocks):
        sections.append(replace(listings.OTHERS, blocks=others))
    first = guide.section(runs)
    opening = [first] if first.guides else []
    return [*opening, overview.summary(runs, absent), *sections, overview.inputs(runs)]

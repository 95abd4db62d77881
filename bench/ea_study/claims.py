"""The published claims, each with the rule that decides it."""

from collections.abc import Callable
from dataclasses import dataclass

from .designs import (
    DOUBLED,
    EA,
    FINE_TUNED,
    HYBRID,
    LARGE,
    MOBILE,
    MOBILEVIT,
    MOBILEVIT_SIDE,
    MOBILEVITS,
    ON_A_TENTH,
    SA,
    SHORTER,
    SMALL,
    VIT,
    VIT_B,
    Design,
)
from .estimate import Estimate
from .results import NotMeasuredError, Results

ATTENTION_MATTERS = 3  # points that SA must gain over no attention
SAME = 0.6  # points within which two accuracies count as the same
SLACK = 0.1  # by which a ratio or a saving may miss the claimed one, relative to it
COUNT_SLACK = 0.03
MEMORY_MEASURES = {"peak memory": "peak_memory_bytes", "workspace": "workspace_bytes"}
HOLDS, IN_PART, FAILS, UNKNOWN = "Holds", "In part", "Does not hold", "Cannot tell"


@dataclass(frozen=True)
class Finding:
    parts: list[bool | None]  # None where the runs cannot decide
    evidence: str

    @property
    def verdict(self) -> str:
        if False in self.parts:
            return IN_PART if True in self.parts else FAILS
        return UNKNOWN if None in self.parts else HOLDS


def attention_matters(results: Results, network: str) -> bool:
    gain = results.gain(Design(SA, network))
    return gain.value >= ATTENTION_MATTERS and gain.is_above(0) is True


@dataclass(frozen=True)
class Claim:
    text: str
    rule: str
    test: Callable[[Results], Finding]
    trained: str | None = None  # the network whose accuracy decides it
    basis: str = "measured"

    def decide(self, results: Results) -> Finding:
        try:
            found = self.test(results)
            if self.trained is None or attention_matters(results, self.trained):
                return found
        except NotMeasuredError:
            return Finding([None], "This has not been measured.")
        gain = results.gain(Design(SA, self.trained))
        reason = f"Attention matters too little here: SA is {gain:+.1f} points from no attention."
        return Finding([None], f"{found.evidence} {reason}")


CLAIMS: list[Claim] = []
_Test = Callable[[Results], Finding]


def _claim(
    text: str, rule: str, trained: str | None = None, basis: str = "measured"
) -> Callable[[_Test], None]:
    return lambda test: CLAIMS.append(Claim(text, rule, test, trained, basis))


def _at_most(claimed: float) -> float:
    return claimed * (1 + SLACK)


def _as_accurate(results: Results, design: Design) -> Finding:
    ours, theirs = results.top1(design), results.top1(Design(SA, design.network))
    return Finding(
        [(theirs - ours).is_below(SAME)],
        f"EA reaches {ours.value:.1f}% and SA {theirs.value:.1f}%, "
        f"a difference of {ours - theirs:+.1f} points.",
    )


@_claim(
    "ViT-B with EA in place of SA has 79M parameters and 12.1G multiply-adds.",
    f"One of the counted forms of EA must come within {COUNT_SLACK:.0%} of both figures.",
    basis="modelled",
)
def _size(results: Results) -> Finding:
    forms = [results.size(kind, SMALL) for kind in VIT_B if kind not in (SA, HYBRID)]
    claimed = {"parameters": 79e6, "multiply_adds": 12.1e9}
    nearest = [min(forms, key=lambda form: abs(form[key] - claimed[key])) for key in claimed]
    both = any(all(abs(f[k] / v - 1) < COUNT_SLACK for k, v in claimed.items()) for f in forms)
    pairs = (f"{f['parameters'] / 1e6:.1f}M with {f['multiply_adds'] / 1e9:.1f}G" for f in nearest)
    return Finding([both], f"The nearest forms have {', or '.join(pairs)}.")


@_claim(
    "A ViT with EA is within 0.6 point of the top-1 accuracy that it has with SA.",
    f"SA's accuracy minus EA's must be below {SAME} point.",
    VIT,
)
def _accuracy(results: Results) -> Finding:
    return _as_accurate(results, Design(EA))


@_claim(
    "Quantised, ViT-B with EA takes 0.63 of the time and peak memory, and 0.64 of the power.",
    f"Time and peak memory are one part each. In int8 at {SMALL} pixels, EA's must be below "
    f"{_at_most(0.63):.3f} of SA's. Power is not measured and has no part in the verdict.",
)
def _quantised(results: Results) -> Finding:
    time = results.time_of_sa(EA, SMALL, "int8")
    memory = results.size_of_sa("peak_memory_bytes", SMALL, "int8")
    return Finding(
        [time.is_below(_at_most(0.63)), memory < _at_most(0.63)],
        f"EA takes {time:.3f} of SA's time and {memory:.2f} of its peak memory.",
    )


@_claim(
    f"From {SMALL} to {LARGE} pixels, memory grows 2.3 times with EA and 5 times with SA.",
    f"In f32, EA's growth must be below {_at_most(2.3 / 5):.3f} of SA's, "
    "in either peak memory or workspace.",
)
def _growth(results: Results) -> Finding:
    grown = {
        name: [results.size(kind, LARGE)[key] / results.size(kind, SMALL)[key] for kind in (EA, SA)]
        for name, key in MEMORY_MEASURES.items()
    }
    return Finding(
        [any(ours / theirs < _at_most(2.3 / 5) for ours, theirs in grown.values())],
        " ".join(
            f"The {name} grows {ours:.2f} times with EA and {theirs:.2f} times with SA."
            for name, (ours, theirs) in grown.items()
        ),
    )


@_claim(
    "Over 1,000 tokens, EA takes 80% less memory.",
    f"In f32 at {LARGE} pixels, EA's peak memory or its workspace must be below "
    f"{_at_most(0.2):.2f} of SA's.",
)
def _long_input(results: Results) -> Finding:
    left = {name: results.size_of_sa(key, LARGE) for name, key in MEMORY_MEASURES.items()}
    savings = " and ".join(f"{1 - share:.0%} less {name}" for name, share in left.items())
    return Finding(
        [min(left.values()) < _at_most(0.2)],
        f"At {results.size(SA, LARGE)['tokens']:,} tokens, EA takes {savings}.",
    )


@_claim(
    "EA needs 30 to 40% fewer steps to reach the same accuracy.",
    f"EA trains for {SHORTER.share_of_steps:.0%} of the steps, with the learning rate's schedule "
    f"shortened to match. SA's accuracy after all the steps minus EA's must be below {SAME} point.",
    VIT,
)
def _steps(results: Results) -> Finding:
    found = _as_accurate(results, SHORTER)
    shorter = f"With {1 - SHORTER.share_of_steps:.0%} fewer steps than SA"
    return Finding(found.parts, f"{shorter}, {found.evidence}")


@_claim(
    "On a tenth of the data, EA loses half as much accuracy as SA.",
    f"The points that EA loses must be below {_at_most(0.5):.2f} of those that SA loses. "
    "If SA does not clearly lose any, the runs cannot tell.",
    VIT,
)
def _little_data(results: Results) -> Finding:
    ours, theirs = (results.top1(Design(k)) - results.top1(ON_A_TENTH[k]) for k in (EA, SA))
    return Finding(
        [(ours - theirs * _at_most(0.5)).is_below(0) if theirs.is_above(0) else None],
        f"EA loses {ours:.1f} points and SA loses {theirs:.1f}.",
    )


@_claim(
    "4 to 8 heads and 128 to 256 slots are enough.",
    "Slots and heads are one part each. Going from 256 to 512 slots, or from 8 to 16 heads, must "
    f"gain less than {SAME} point. A part cannot hold unless its smaller memory clearly beats "
    "no attention.",
    VIT,
)
def _memory_size(results: Results) -> Finding:
    parts, changes = [], []
    for name, (claimed, doubled) in DOUBLED.items():
        gain = results.top1(doubled) - results.top1(claimed)
        is_enough = gain.is_below(SAME)
        is_idle = not results.gain(claimed).is_above(0)
        parts.append(None if is_enough and is_idle else is_enough)
        changes.append(f"Doubling the {name} changes the accuracy by {gain:+.1f} points.")
    return Finding(parts, " ".join(changes))


@_claim(
    "In fine-tuning, frozen memories generalise better.",
    "Each EA and hybrid ViT is fine-tuned twice, with its memories frozen and free. The claim "
    "holds if the gain from freezing is above zero. Failing that, it does not hold if the gain "
    f"is below {SAME} point.",
    VIT,
)
def _freezing(results: Results) -> Finding:
    runs = [run for design in FINE_TUNED for run in results.runs(design)]
    gain = Estimate.of([100 * (run["frozen"] - run["free"]) for run in runs])
    return Finding(
        [True if gain.is_above(0) else False if gain.is_below(SAME) else None],
        f"Freezing changes the accuracy by {gain:+.1f} points.",
    )


_MOBILE_SAVINGS = {"multiply_adds": 0.2, "parameters": 0.09}


@_claim(
    "EA-MobileViT has 20% fewer multiply-adds and 9% fewer parameters than MobileViT.",
    f"Each of MobileViT's three sizes is one part. At {MOBILEVIT_SIDE} pixels, EA must save "
    + " and ".join(
        f"at least {saving * (1 - SLACK):.1%} of the {key.replace('_', '-')}"
        for key, saving in _MOBILE_SAVINGS.items()
    )
    + ".",
    basis="modelled",
)
def _mobile_size(results: Results) -> Finding:
    parts: list[bool | None] = []
    sentences = []
    for model in MOBILEVITS:
        saved = {k: 1 - results.size_of_sa(k, MOBILEVIT_SIDE, model=model) for k in _MOBILE_SAVINGS}
        parts.append(all(saved[k] >= v * (1 - SLACK) for k, v in _MOBILE_SAVINGS.items()))
        sentences.append(f"{saved['multiply_adds']:.0%} and {saved['parameters']:.0%} in {model}")
    return Finding(parts, f"EA saves {', '.join(sentences)}.")


@_claim(
    "EA-MobileViT matches MobileViT's accuracy.",
    f"MobileViT's accuracy minus EA-MobileViT's must be below {SAME} point.",
    MOBILEVIT,
)
def _mobile_accuracy(results: Results) -> Finding:
    return _as_accurate(results, MOBILE[EA])

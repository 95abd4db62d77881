"""The sentences that open the page. One whose figures have not been measured is left out."""

from collections import Counter
from contextlib import suppress

from .claims import CLAIMS, FAILS, HOLDS, IN_PART, UNKNOWN, attention_matters
from .designs import (
    EA,
    HYBRID,
    MOBILE,
    MOBILEVIT,
    MOBILEVIT_SIDE,
    MOBILEVITS,
    NONE,
    SA,
    SMALL,
    Design,
)
from .results import NotMeasuredError, Results


def _vit_b(results: Results) -> str:
    keys = ("multiply_adds", "parameters", "peak_memory_bytes")
    work, weights, memory = (1 - results.size_of_sa(key, SMALL) for key in keys)
    return (
        f"In ViT-B at {SMALL} pixels, EA saves {work:.0%} of the multiply-adds and {weights:.0%} "
        f"of the parameters (modelled), and {memory:.0%} of the peak memory in f32 (measured)."
    )


def _time(results: Results) -> str:
    saved = 1 - results.time_of_sa(EA, SMALL, "int8").value
    return f"With both models in int8, it saves {saved:.0%} of the time (measured)."


def _small_vit(results: Results) -> str:
    ours, theirs, hybrid, none = (results.top1(Design(k)).value for k in (EA, SA, HYBRID, NONE))
    return (
        f"A small ViT reaches a top-1 accuracy of {ours:.1f}% with EA, {theirs:.1f}% with SA, "
        f"{hybrid:.1f}% with the hybrid and {none:.1f}% with no attention (measured)."
    )


def _mobile_size(results: Results) -> str:
    left = [results.size_of_sa("multiply_adds", MOBILEVIT_SIDE, model=m) for m in MOBILEVITS]
    return (
        f"In MobileViT, EA saves {1 - max(left):.0%} to {1 - min(left):.0%} of the multiply-adds, "
        "depending on the model's size (modelled)."
    )


def _mobile_accuracy(results: Results) -> str:
    if not attention_matters(results, MOBILEVIT):
        return (
            "Its effect on MobileViT's accuracy is open, since even SA did not clearly help here."
        )
    change = results.top1(MOBILE[EA]) - results.top1(MOBILE[SA])
    return f"It changes a small MobileViT's accuracy by {change:+.1f} points (measured)."


def _tally(results: Results) -> str:
    count = Counter(claim.decide(results).verdict for claim in CLAIMS)
    return (
        f"Of the {len(CLAIMS)} claims, the study confirms {count[HOLDS] or 'none'} in full and "
        f"{count[IN_PART] or 'none'} in part, contradicts {count[FAILS] or 'none'}, and leaves "
        f"{count[UNKNOWN] or 'none'} undecided."
    )


def summary(results: Results) -> str:
    sentences = []
    for sentence in (_vit_b, _time, _small_vit, _mobile_size, _mobile_accuracy, _tally):
        with suppress(NotMeasuredError):
            sentences.append(sentence(results))
    return "\n".join(sentences)

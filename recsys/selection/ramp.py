"""The capacity ramp: grow the MLP until validation gets worse."""

from collections.abc import Mapping

Widths = tuple[int, ...]

DEEPEST, WIDEST = 8, 2048


def next_widths(inputs: int, scores: Mapping[Widths, float]) -> Widths | None:
    """The hidden widths to try next, given the validation error of those tried; None once the ramp is over.

    It starts from one layer half as wide as its input, adds layers while that helps, then doubles the widths
    while that helps. It is replayed from the scores each time, so a resumed search needs no other state.
    """
    best: Widths = (max(inputs // 2, 1),)
    if best not in scores:
        return best
    for grow in (_deeper, _wider):
        while candidates := grow(best):
            if untried := [widths for widths in candidates if widths not in scores]:
                return untried[0]
            challenger = min(candidates, key=scores.__getitem__)
            if scores[challenger] >= scores[best]:
                break
            best = challenger
    return None


def _deeper(widths: Widths) -> list[Widths]:
    """One more layer: as wide as the last, or tapering to half of it."""
    return [(*widths, widths[-1]), (*widths, max(widths[-1] // 2, 1))] if len(widths) < DEEPEST else []


def _wider(widths: Widths) -> list[Widths]:
    return [tuple(2 * width for width in widths)] if 2 * max(widths) <= WIDEST else []

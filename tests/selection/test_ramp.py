from recsys.selection.ramp import DEEPEST, WIDEST, next_widths


def ramp(error):
    scores = {}
    while widths := next_widths(64, scores):
        scores[widths] = error(widths)
    return scores


def test_it_adds_layers_then_width_until_validation_gets_worse():
    errors = {(32,): 5, (32, 32): 4.5, (32, 16): 4, (64, 32): 3}
    assert list(ramp(lambda widths: errors.get(widths, 9))) == [
        *[(32,), (32, 32), (32, 16), (32, 16, 16), (32, 16, 8)],
        *[(64, 32), (128, 64)],
    ]


def test_it_ends_even_if_more_is_always_better():
    scores = ramp(lambda widths: -sum(widths))
    assert min(scores, key=scores.get) == (WIDEST,) * DEEPEST

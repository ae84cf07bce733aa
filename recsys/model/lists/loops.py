"""The inner loops of a list. Each takes histories as `starts` and `own`, the rows of their items.

An item that is newer than a table has its last, blank row. An unsigned index skips the test for a negative.
"""

import numpy as np

from recsys.model.compiled import Array, compiled

LATELY = 12  # events; the short memories have faded by then


@compiled
def fill_means(starts: Array, own: Array, pulls: Array, values: Array, means: Array) -> None:
    """Each history's mean of its items' `values`, weighted by the pulls. Without any, its entry stays."""
    for history in range(len(means)):
        weighted, total = 1e-3 * means[history], 1e-3
        for event in range(starts[history], starts[history + 1]):
            weighted += pulls[event] * values[min(own[event], len(values) - 1)]
            total += pulls[event]
        means[history] = weighted / total


@compiled
def fill_dots(tastes: Array, table: Array, items: Array, dots: Array) -> None:
    """The dot products [views, histories, k] of each taste with as many columns of its history's `items`."""
    for history in range(len(items)):
        for place in range(items.shape[1]):
            row = min(items[history, place], len(table) - 1)
            for view in range(len(dots)):
                dot = np.float32(0)
                for column in range(tastes.shape[2]):
                    dot += tastes[history, view, column] * table[row, column]
                dots[view, history, place] = dot


@compiled
def spread(starts: Array, own: Array, pulls: Array, neighbours: Array, ties: Array, sums: Array) -> None:
    """Passes each event's pull on to its item's neighbours, in `sums` [histories, items]."""
    for history in range(len(sums)):
        for event in range(starts[history], starts[history + 1]):
            pull = pulls[event]
            if pull > 0:
                row = min(own[event], len(neighbours) - 1)
                for link in range(neighbours.shape[1]):
                    sums[history, np.uint32(neighbours[row, link])] += pull * ties[row, link]


@compiled
def fill_own(starts: Array, own: Array, value: float, scores: Array) -> None:
    """Gives each history's own items this value in `scores` [histories, columns], where they have one."""
    for history in range(len(scores)):
        for event in range(starts[history], starts[history + 1]):
            if own[event] < scores.shape[1]:
                scores[history, own[event]] = value


@compiled
def add_up(
    standing: Array, audience: Array, ridge: Array, near: Array, head: Array, weights: Array, rough: Array
) -> None:
    """Weighs each history's three ties by `weights` [3, histories], on top of the items' standing."""
    for history in range(len(rough)):
        by_audience, by_ridge, by_near = weights[0, history], weights[1, history], weights[2, history]
        for item in range(len(standing)):
            rough[history, item] = standing[item] + by_near * near[history, item]
        for item in range(audience.shape[1]):
            rough[history, item] += by_audience * audience[history, item]
        for place in range(len(head)):
            rough[history, np.uint64(head[place])] += by_ridge * ridge[history, place]


@compiled
def follow(
    starts: Array, own: Array, timed: Array, recent: Array, last: Array,
    neighbours: Array, near: Array, after: Array, items: Array, catalogue: int, ties: Array,
) -> None:  # fmt: skip
    """Passes the pulls of a history's latest events on to those of their neighbours that are its `items`."""
    places = np.full(catalogue, -1, np.int16)
    for history in range(len(items)):
        if not timed[history]:
            continue
        for place in range(items.shape[1]):
            places[items[history, place]] = place
        end = starts[history + 1]
        for event in range(max(starts[history], end - LATELY), end):
            row, last_pull = min(own[event], len(neighbours) - 1), last[event] * (end - event <= LATELY // 2)
            for link in range(neighbours.shape[1]):
                place = places[np.uint32(neighbours[row, link])]
                if place >= 0:
                    ties[0, history, place] += recent[event] * near[row, link]
                    ties[1, history, place] += recent[event] * after[row, link]
                    ties[2, history, place] += last_pull * after[row, link]
        for place in range(items.shape[1]):
            places[items[history, place]] = -1


@compiled
def fill_best(scores: Array, lowest: Array, best: Array) -> None:
    """The columns [rows, k] that score above their row's `lowest`, and the first that equal it."""
    passed = np.empty(scores.shape[1] + 1, np.int64)
    for row in range(len(scores)):
        found, least = np.uint64(0), lowest[row]
        for column in range(scores.shape[1]):
            passed[found] = column
            found += np.uint64(scores[row, column] >= least)  # an `if` would take twice as long
        spare, place = int(found) - best.shape[1], best.shape[1]
        for column in passed[:found][::-1]:
            if spare > 0 and scores[row, column] == least:
                spare -= 1
            else:
                place -= 1
                best[row, place] = column

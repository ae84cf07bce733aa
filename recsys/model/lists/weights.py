"""Chooses the rough score's weights. On sparse data most links are chance, and crowd out popular items."""

from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from recsys.model.compiled import Array
from recsys.model.histories import Histories
from recsys.model.lists.candidates import CANDIDATES
from recsys.model.lists.evidence import Evidence, Weights
from recsys.model.lists.questions import Questions, Quiz
from recsys.model.lists.ranker import Lists
from recsys.model.lists.trends import Liking, Trends
from recsys.model.threads import side_by_side

# The weights for the links and for popularity, from the most personal pair to the least.
BALANCES = ((2.0, 0.2), (0.7, 0.2), (2.0, 1.0), (0.7, 1.0), (0.2, 1.0))
FEATURE_WEIGHTS = (1.2, 0.2)
PASSES_AT_ONCE = 4  # each may hold trends of its own
LEAST_ANSWERS = 30  # fewer would choose by chance
MANY_HITS, RARE_HITS = 100, 0.2  # answers among the candidates: a number, and a share


def best_weights(lists: Lists, quiz: Quiz) -> Tensor:
    """Those that put the quiz's answers highest. The links of `lists` must not know the answers."""
    by_features = FEATURE_WEIGHTS if lists.features.shape[1] else FEATURE_WEIGHTS[:1]
    tried = [
        Weights(links, features, popularity) for links, popularity in BALANCES for features in by_features
    ]
    choices = torch.tensor(tried)
    passes, parts = (asked.shortened(lists, quiz.random) for asked in quiz.passes(few=True)), []
    while some := list(islice(passes, PASSES_AT_ONCE)):
        parts += side_by_side(partial(_places, lists, choices), some)
    places = np.hstack([np.zeros((len(choices), 0)), *parts])
    if places.shape[1] < LEAST_ANSWERS:
        return lists.weights
    # Unlike nDCG@10, this still tells place 50 from place 500, so that rare hits do not decide alone.
    merits = ((places + 10) ** -0.5).sum(1)
    merits *= np.repeat(_leads(places[0] <= CANDIDATES), len(by_features))
    return choices[int(merits.argmax())]


def without_ranker(histories: Histories, item_features: Tensor, liking: Liking) -> Lists:
    """The lists of a model that was saved without any. Every process draws the same ones."""
    no_validation = torch.zeros(len(histories.items), dtype=torch.bool)
    quiz = Quiz.of(histories, no_validation, Trends.of(histories, len(item_features), liking), 0, seed=0)
    weights = best_weights(Lists.untrained(histories, item_features, liking, ~quiz.hidden), quiz)
    return replace(Lists.untrained(histories, item_features, liking), weights=weights)


def _leads(hits: Array) -> tuple[float, ...]:
    """What each balance's merit is multiplied by. `hits` are the answers among the first's candidates."""
    if hits.sum() >= MANY_HITS:  # a ranker can follow, and it does best on personal candidates
        return 1.1, 1, 1, 1, 1
    if hits.mean() < RARE_HITS:  # a lucky link must not decide
        return 1, 1.02, 1.02, 1.06, 1.1
    return 1.02, 1, 1, 1, 1


def _places(lists: Lists, choices: Tensor, asked: Questions) -> Array:
    """Where each choice puts [choices, questions] the first answer of each question."""
    evidence = Evidence(lists.links, lists.features, asked.trends, asked.histories)
    right = asked.answers.where(asked.answers.weights > 0)
    answers = right.items[right.starts[:-1]].numpy()
    places = []
    for weights in choices:
        rough = evidence.rough(weights)
        places.append(np.count_nonzero(rough >= np.take_along_axis(rough, answers[:, None], 1), axis=1))
    return np.array(places)

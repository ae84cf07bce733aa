#!/usr/bin/env python3
"""Compiles every loop, by training small models and asking them each kind of question."""

import tempfile

import recsys


def exercise(model: recsys.Recommender) -> None:
    user, item = "1", "1"
    model.recommend(user, reasons=1)
    model.recommend(None)
    model.recommend(None, events=[{"item_id": item}], include=["2", "3"])
    model.similar_items(item)
    list(model.recommend_all())
    if model.scale:
        model.recommend(user, ratings={item: model.scale.high}, rank_by="rating")
        model.predict([user], [item], times=0)


if __name__ == "__main__":
    data = "synthetic:ratings=3000"
    with tempfile.TemporaryDirectory() as run:
        for ratings in True, False:
            for time in True, False:
                recsys.train(data, ratings=ratings, time=time).save(run)
                exercise(recsys.load(run))

"""Toy problems with known answers, run on the recommender's own loop and regularisers."""

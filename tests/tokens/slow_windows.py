"""Token windows, made by really laying the tokens end to end. A token is a pair (document, place in it)."""

import numpy as np

from idxgen.core.plan import seed_word
from idxgen.kernels.keys import derive_key, purpose
from idxgen.kernels.permute import permute


def order_of_documents(count, seed, lap):
    places = np.arange(count, dtype=np.int64)
    permute(places, derive_key(purpose("token windows document order"), seed_word(seed), lap), count)
    return np.argsort(places).tolist()


def tokens_in(order, lengths):
    return [(document, place) for document in order for place in range(lengths[document])]


def cut(tokens, size, overlap, keeps_rest=False):
    windows = [tokens[start : start + size] for start in range(0, len(tokens), size - overlap)]
    if keeps_rest:
        return windows[:1] + [window for window in windows[1:] if len(window) > overlap]
    return [window for window in windows if len(window) == size]


def spelled(spans):
    return [(document, place) for document, start, stop in spans.tolist() for place in range(start, stop)]


def windows_of(plan, lap=0):
    return [spelled(plan.spans(lap * len(plan) + window)) for window in range(len(plan))]


def web_lengths(count):
    return np.maximum(np.random.default_rng(0).lognormal(np.log(550), 1.1, count), 8).astype(np.int32)

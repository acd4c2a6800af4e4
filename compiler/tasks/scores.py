"""Class scores, whether a model gives them as probabilities or as logits."""

import numpy as np

from onnx2cann.lowering.ir.tensor import Array

# Two classes are near-equal if changing places took no more than this, in log-odds: from 54% to 46%.
TIE = 0.35
_FAINTEST = 1e-7
_ROUNDING = 0.01  # by which a probability may pass 1


def are_probabilities(scores: Array) -> bool:
    return bool(scores.size and scores.min() >= 0 and scores.max() <= 1 + _ROUNDING)


def sum_to_one(scores: Array, axis: int) -> bool:
    return scores.shape[axis] > 1 and are_probabilities(scores) and np.allclose(scores.sum(axis), 1, atol=0.01)


def are_log_probabilities(scores: Array, axis: int) -> bool:
    return bool(scores.size and scores.max() <= 0) and sum_to_one(np.exp(scores), axis)


def logarithm(probabilities: Array) -> Array:
    return np.asarray(np.log(np.maximum(probabilities, _FAINTEST)))


def log_odds(probabilities: Array) -> Array:
    return np.asarray(logarithm(probabilities) - logarithm(1 - probabilities))


def sigmoid(logits: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-np.clip(logits, -80, 80))))


def softmax(logits: Array) -> Array:
    """Along the last axis."""
    powers = np.exp(logits - logits.max(-1, keepdims=True))
    return np.asarray(powers / powers.sum(-1, keepdims=True))


def swing(ours: Array, theirs: Array) -> Array:
    """Returns how far the two sides' winners moved against each other. The logits have their classes last."""
    winners = np.stack([ours.argmax(-1), theirs.argmax(-1)], -1)
    our_pair, their_pair = np.take_along_axis(ours, winners, -1), np.take_along_axis(theirs, winners, -1)
    return np.asarray((our_pair[..., 0] - our_pair[..., 1]) + (their_pair[..., 1] - their_pair[..., 0]))

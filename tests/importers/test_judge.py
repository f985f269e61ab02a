import numpy as np
import pytest

from twncc.datasets.split import DataSplit
from twncc.importers.judge import Judge

LABELS = np.arange(1000) % 4
SCORES = np.eye(4)[LABELS] * 5


def judge(expected, labels=None, *, softmax=False, random=False):
    return Judge.on(DataSplit(expected, labels), expected, softmax=softmax, random=random)


def with_mistakes(count):
    return np.concatenate([np.roll(SCORES[:count], 1, axis=1), SCORES[count:]])


@pytest.mark.parametrize(("labels", "softmax"), [(LABELS, False), (None, True)])
def test_classes_may_lose_less_than_one_point(labels, softmax):
    classes = judge(SCORES, labels, softmax=softmax)
    assert classes.keeps(3 * with_mistakes(9)) and not classes.keeps(with_mistakes(10))


def test_labels_that_the_source_gets_wrong_excuse_nothing():
    assert not judge(SCORES, LABELS[::-1], softmax=True).keeps(with_mistakes(500))


def test_the_same_class_on_random_frames_proves_nothing():
    assert not judge(SCORES, softmax=True, random=True).keeps(2 * SCORES)


def test_each_position_has_a_class():
    maps = judge(SCORES.reshape(100, 10, 4), softmax=True)
    assert maps.agreement(with_mistakes(30).reshape(100, 10, 4)) == 0.97


def test_a_small_output_counts_as_much_as_a_large_one():
    values = np.random.default_rng(0).normal(size=(500, 2)) * [30, 1]
    assert judge(values).keeps(values + np.array([1, 0.03]))
    assert not judge(values).keeps(values + np.array([0, 0.1]))


def test_a_rare_class_is_not_given_up_for_fewer_bits():
    labels = (np.arange(4000) < 20).astype(int)
    scores = np.where(labels, 1.0, -10.0)[:, None]
    assert judge(scores, labels).risk(np.where(scores > 0, -1.0, scores)) > 1


@pytest.mark.parametrize(("frames", "safe"), [(100, False), (1000, True)])
def test_a_few_clear_frames_do_not_excuse_rough_scores(frames, safe):
    scores, labels = SCORES[:frames], LABELS[:frames]
    rough = scores + np.random.default_rng(0).normal(0, 0.1, scores.shape)
    assert (judge(scores, labels).risk(rough) <= 1) == safe


def test_targets_in_other_units_excuse_nothing():
    fractions = np.random.default_rng(0).random((50, 4, 4, 1))
    data = DataSplit(fractions, None, targets=255 * fractions)
    assert not Judge.on(data, fractions, softmax=False, random=False).keeps(2 * fractions)


def test_a_mask_is_no_target_for_a_logit():
    logits = np.random.default_rng(0).normal(0.5, 0.6, (50, 4, 4, 1))
    data = DataSplit(logits, None, targets=(logits > 0.5) * 1.0, masks=True)
    assert not Judge.on(data, logits, softmax=False, random=False).keeps(logits.clip(0, 1))

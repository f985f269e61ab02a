"""Holding ternary layers to a count of non-zero weights while they train."""

from collections.abc import Mapping

import numpy as np

from twncc.train.layers import as_reals
from twncc.train.twin import Product

_RAMP = 0.5
"""A count falls from half of the layer's weights to its end value in this share of the training."""
_STEPS_BETWEEN_CUTS = 8


class Pruner:
    """Sets each product's threshold so that its `keep` largest weights are not zero.

    A dropped weight still gets its gradient, and returns if it outgrows another.
    """

    def __init__(self, products: Mapping[str, Product]) -> None:
        self.products = {
            name: product for name, product in products.items() if product.keep is not None
        }

    def __call__(self, step: int, total: int) -> None:
        if step % _STEPS_BETWEEN_CUTS == 0 or step == total:
            self.cut(left=max(1 - step / total / _RAMP, 0) ** 3)

    def cut(self, *, left: float) -> None:
        """`left` is the share of the ramp that is still to come."""
        for product in self.products.values():
            sizes = np.abs(as_reals(product.kernel)).ravel()
            keep = product.keep or 0
            count = round(keep + left * max(sizes.size / 2 - keep, 0))
            last = sizes.size - count - 1
            product.threshold.assign(np.partition(sizes, last)[last] if last >= 0 else 0.0)

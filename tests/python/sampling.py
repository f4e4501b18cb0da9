"""Parameters of which the usual run takes a sample."""

import pytest


def sampled(values, usual):
    """Those not among the usual ones run only with --full."""
    return [v if v in usual else pytest.param(v, marks=pytest.mark.full) for v in values]

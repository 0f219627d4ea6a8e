"""Operations whose rules are spoilt on purpose, and a shorthand for the error that they cause."""

import numpy as np
import pytest

import autodiff as ad


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def sine(spoil=lambda gradient: gradient, scale=1.0):
    return ad.primitive(
        lambda x: scale * np.sin(x), lambda g, out, x: spoil(scale * g * np.cos(x)), name="sine"
    )


def caught(f, *args, **options):
    with pytest.raises(ad.GradientError) as info:
        ad.gradcheck(f, *args, **options)
    return info.value

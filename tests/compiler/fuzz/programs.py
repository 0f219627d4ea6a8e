"""Growing a random function, with data to call it on."""

import warnings

import numpy as np

import autodiff as ad
from tests.compiler.fuzz.arrays import DTYPES, random_array, random_shape
from tests.compiler.fuzz.moves import MOVES
from tests.compiler.helpers import plain, record

_LARGEST = 50_000  # elements of one value


class RandomFunction:
    """Numbered values, each an input, a constant, or a step: a function and its arguments' numbers."""

    def __init__(self, r):
        self.r, self.rng = r, np.random.default_rng(r.randrange(2**32))
        self.style, self.dtype = r.choice(["whole", "real", "wild"]), r.choice(["f8", "f4"])
        self.values, self.inputs, self.steps, self.limits = [], [], {}, {}
        self.add(random_array(self.rng, random_shape(r), self.any_dtype(), self.style), constant=False)
        for _ in range(r.randint(1, 12)):
            x = r.choice([max(self.steps, default=0), r.randrange(len(self.values))])
            try:
                step = r.choice(MOVES)(self, r, x, self.values[x].shape)
                (value,) = plain(step[0], *[self.values[i] for i in step[1:]])
            except (TypeError, ValueError, IndexError, OverflowError):
                continue  # not a valid step for this value
            if value.size < _LARGEST:
                self.steps[len(self.values)] = step
                self.values.append(value)

    def any_dtype(self):
        return self.r.choice([self.dtype, self.dtype, self.dtype, self.r.choice(DTYPES)])

    def add(self, value, constant):
        if not constant:
            self.inputs.append(len(self.values))
        self.values.append(value)
        return len(self.values) - 1

    def new(self, shape, dtype=None):
        """A fresh value: an input, a constant, or a constant that is the same throughout."""
        if np.prod(shape) > _LARGEST:
            raise ValueError
        kind, dtype = self.r.random(), self.any_dtype() if dtype is None else dtype
        value = random_array(self.rng, () if kind > 0.9 else shape, dtype, self.style)
        return self.add(np.broadcast_to(value, shape).copy(), constant=kind > 0.75)

    def like(self, shape):
        old = [i for i, value in enumerate(self.values) if value.shape == shape]
        return self.r.choice(old) if old and self.r.random() < 0.7 else self.new(shape)

    def partner(self, shape):
        """A value that broadcasts to this shape."""
        if self.r.random() < 0.5:
            return self.like(shape)
        return self.like(tuple(self.r.choice([1, n]) for n in shape)[self.r.randint(0, len(shape)) :])

    def index(self, n, shape, may_stray=True):
        places = np.asarray(self.rng.integers(-n, n, shape, self.r.choice(["i8", "i8", "i4"])))
        if may_stray:
            self.limits[len(self.values)] = n
        return self.add(places, constant=self.r.random() > 0.8)

    def __call__(self, *inputs):
        values = {i: ad.tensor(value) for i, value in enumerate(self.values) if i not in self.steps}
        values |= zip(self.inputs, inputs)
        for number, (step, *args) in self.steps.items():
            values[number] = step(*[values[i] for i in args])
        return [values[number] for number in self.steps]

    def with_gradients(self, *inputs):
        moving = {i: x for i, x in enumerate(inputs) if x.dtype.kind == "f"}

        def loss(moving):
            results = [y for y in self(*(dict(enumerate(inputs)) | moving).values()) if y.dtype.kind == "f"]
            return sum([(y * y).sum() for y in results[::-2]], ad.tensor(0.0))

        return ad.value_and_grad(loss)(moving)

    def record(self):
        """Its program, which may include its gradients."""
        if self.r.random() > 0.6:
            try:
                with warnings.catch_warnings(action="error"):
                    return record(self.with_gradients, *self.data())
            except (Warning, TypeError):
                pass  # a gradient that is not finite or not defined is never compiled
        return record(self, *self.data())

    def data(self):
        return [self.values[i] for i in self.inputs]

    def other_data(self):
        """The inputs in another order, and at times with an index out of range."""
        data = {i: self.rng.permuted(x) if x.ndim else x.copy() for i, x in zip(self.inputs, self.data())}
        indices = [i for i in self.inputs if i in self.limits and data[i].size]
        if indices and self.r.random() > 0.5:
            i = self.r.choice(indices)
            n, edges = self.limits[i], np.iinfo(data[i].dtype)
            data[i].flat[self.r.randrange(data[i].size)] = self.r.choice([n, -n - 1, edges.min, edges.max])
        return list(data.values())

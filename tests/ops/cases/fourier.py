"""np.fft."""

from tests.ops.harness import Case, call


def scaling(d):
    return d.choice(None, "ortho", "forward", "backward")


def along(d):
    x = d.array(1, least=2)
    return call(x, d.choice(None, 4, 5, 2, 1, 9), d.axis(x), scaling(d))


def over(least_dims):
    def calls(d):
        x = d.array(least_dims, least=2)
        if d.flag():
            return call(x, norm=scaling(d))
        axes = d.permutation(x.ndim)[: d.integer(least_dims, x.ndim)]
        return call(x, d.choice(None, [d.choice(3, 4, -1, 6) for _ in axes]), axes, scaling(d))

    return calls


def shift(d):
    x = d.array(1)
    return call(x, d.choice(None, d.axis(x), (0, -1)[: x.ndim]))


CASES = [
    *(Case(f"fft.{name}", along) for name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")),
    *(Case(f"fft.{name}2", over(2)) for name in ("fft", "ifft", "rfft", "irfft")),
    *(Case(f"fft.{name}n", over(1)) for name in ("fft", "ifft", "rfft", "irfft")),
    Case("fft.fftshift", shift),
    Case("fft.ifftshift", shift),
]

"""Fit a peak on a decaying background with SciPy's least_squares, and give each parameter its standard error.

The model is plain NumPy. `ad.jacobian` gives the solver exact derivatives, and then the errors too.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import least_squares

import autodiff as ad

OUTPUT = Path(__file__).with_name("output")
NAMES = ("background", "decay", "height", "centre", "width")
TRUE = np.array([3.0, 0.4, 1.5, 5.0, 0.6])
START = np.array([1.0, 1.0, 1.0, 4.5, 1.0])


def model(parameters, t):
    background, decay, height, centre, width = parameters
    return background * np.exp(-decay * t) + height * np.exp(-(((t - centre) / width) ** 2) / 2)


TIMES = np.linspace(0, 10, 200)
OBSERVED = model(TRUE, TIMES) + np.random.default_rng(0).normal(0, 0.15, TIMES.size)


def residuals(parameters):
    return model(parameters, TIMES) - OBSERVED


def main(output=OUTPUT):
    jacobian = ad.jacobian(residuals)
    best = least_squares(residuals, START, jac=jacobian).x

    J = jacobian(best)
    noise = np.sum(residuals(best) ** 2) / (len(TIMES) - len(best))
    covariance = noise * np.linalg.inv(J.T @ J)
    errors = np.sqrt(np.diag(covariance))
    for name, value, error, true in zip(NAMES, best, errors, TRUE):
        print(f"{name:>10} = {value:.3f} ± {error:.3f}   (true {true})")

    output.mkdir(exist_ok=True)
    curve, band = model(best, TIMES), 2 * np.sqrt(np.sum(J @ covariance * J, axis=1))
    figure, axes = plt.subplots(figsize=(7, 3.6), layout="constrained")
    axes.plot(TIMES, OBSERVED, ".", color="gray", label="data")
    axes.plot(TIMES, curve, label="fit")
    axes.fill_between(TIMES, curve - band, curve + band, alpha=0.3, label="two standard errors")
    axes.set(xlabel="t", ylabel="signal")
    axes.legend()
    figure.savefig(output / "curve_fit.png")
    ad.draw(model(map(ad.variable, best, NAMES), TIMES)).save(output / "curve_fit_graph.svg")
    return best, errors


if __name__ == "__main__":
    main()

"""Ten workloads written as users write NumPy: likelihoods, energies, differential equations and more."""

import numpy as np

from benchmarks.case import JIT, PEERS, PLAIN
from benchmarks.suites.core import layers, normal
from benchmarks.workload import Gradient, Jacobian, PerSample, Step, workload


def likelihood(xp, rng):
    """A sampler's log density: negative binomial regression of 500 counts on 6 covariates, in 20 groups."""
    gammaln = xp.special().gammaln

    def log_density(beta, z, log_tau, log_r, x, group, y):
        tau, r = xp.exp(log_tau), xp.exp(log_r)
        mu = xp.exp(x @ beta + tau * xp.lookup(z, group))
        ways = gammaln(y + r) - gammaln(r) - gammaln(y + 1)
        fit = xp.sum(ways + r * xp.log(r / (r + mu)) + y * xp.log(mu / (r + mu)))
        prior = -0.5 * xp.sum((beta / 2.5) ** 2) - 0.5 * xp.sum(z**2) - xp.log1p(tau**2) - 0.1 * r
        return fit + prior + log_tau + log_r

    x, group = rng.normal(size=(500, 6)), rng.integers(20, size=500)
    mu = np.exp(x @ rng.normal(0, 0.4, 6) + rng.normal(0, 0.5, 20)[group])
    y = rng.negative_binomial(3, 3 / (3 + mu)).astype(float)
    return Gradient(log_density, [rng.normal(0, 0.1, 6), rng.normal(size=20), -0.5, 1.0], [x, group, y])


def mixture(xp, rng):
    """Eight Gaussians with diagonal covariances, fitted to 20,000 points in 5 dimensions."""

    def loss(logits, means, log_scales, x):
        z = (x[:, None, :] - means) / xp.exp(log_scales)
        log_p = xp.sum(-0.5 * z**2 - log_scales - 0.5 * np.log(2 * np.pi), axis=2)
        log_weights = logits - xp.logsumexp(logits, 0)
        return -xp.mean(xp.logsumexp(log_weights + log_p, 1))

    x = rng.normal(0, 3, (8, 5))[rng.integers(8, size=20_000)] + rng.normal(size=(20_000, 5))
    return Gradient(loss, [np.zeros(8), x[:8].copy(), np.zeros((8, 5))], [x])


def lennard_jones(xp, rng):
    """The energy and forces of 512 atoms, from all their pairs."""

    def energy(positions):
        apart = positions[:, None, :] - positions[None, :, :]
        r2 = xp.sum(apart**2, axis=-1) + xp.eye(512)  # an atom is at distance 1 from itself: no energy
        inverse6 = 1 / r2**3
        return 0.5 * xp.sum(4 * (inverse6**2 - inverse6))

    lattice = 1.12 * np.array(list(np.ndindex(8, 8, 8)))
    return Gradient(energy, [lattice + rng.normal(0, 0.03, (512, 3))])


def predator_prey(xp, rng):
    """The misfit of the Lotka-Volterra equations over 100 Runge-Kutta steps, by rates and starting state."""
    dt = 0.2

    def misfit(rates, start, observed):
        a, b, c, d = rates[0], rates[1], rates[2], rates[3]

        def slope(y):
            prey, predators = y[0], y[1]
            return xp.stack([a * prey - b * prey * predators, d * prey * predators - c * predators])

        def step(carry, seen):
            y, error = carry
            k1 = slope(y)
            k2 = slope(y + dt / 2 * k1)
            k3 = slope(y + dt / 2 * k2)
            k4 = slope(y + dt * k3)
            y = y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
            return y, error + xp.sum((y - seen) ** 2)

        return xp.scan(step, (start, xp.sum((start - observed[0]) ** 2)), observed[1:], unroll=4)[1]

    phase = 0.63 * dt * np.arange(101)
    cycles = np.column_stack([30 * np.exp(0.8 * np.sin(phase)), 15 * np.exp(-1.1 * np.cos(phase))])
    observed = cycles * rng.lognormal(0, 0.1, cycles.shape)
    return Gradient(misfit, [np.array([0.55, 0.028, 0.8, 0.024]), np.array([33.0, 6.0])], [observed])


def embeddings(xp, rng):
    """An Adam step of a recommender: 6,000 users and 4,000 films with 32 factors, and 1,024 ratings."""

    def loss(users, films, user_bias, film_bias, user, film, rating):
        p, q = xp.lookup(users, user), xp.lookup(films, film)
        guess = 3.5 + xp.lookup(user_bias, user) + xp.lookup(film_bias, film) + xp.sum(p * q, axis=1)
        return xp.mean((guess - rating) ** 2) + 0.02 * xp.mean(xp.sum(p**2 + q**2, axis=1))

    factors = [0.1 * normal(rng, count, 32) for count in (6000, 4000)]
    biases = [np.zeros(count, np.float32) for count in (6000, 4000)]
    popularity = 1 / np.arange(50, 4050)
    user, film = rng.integers(6000, size=1024), rng.choice(4000, 1024, p=popularity / popularity.sum())
    return Step(loss, factors + biases, [user, film, rng.integers(1, 6, 1024).astype(np.float32)])


def stencil(xp, rng):
    """The misfit after 20 steps of the Allen-Cahn equation on a periodic 128 by 128 grid, by first state."""

    def laplacian(u):
        return xp.roll(u, 1, 0) + xp.roll(u, -1, 0) + xp.roll(u, 1, 1) + xp.roll(u, -1, 1) - 4 * u

    def misfit(start, intervals, target):
        end = xp.scan(lambda u, dt: u + dt * (0.8 * laplacian(u) + u - u**3), start, intervals)
        return xp.mean((end - target) ** 2)

    wave = np.sin(np.linspace(0, 4 * np.pi, 128, endpoint=False))
    target = np.tanh(5 * np.outer(wave, wave))
    return Gradient(misfit, [rng.normal(0, 0.3, (128, 128))], [np.full(20, 0.1), target])


def gaussian_process(xp, rng):
    """The negative log marginal likelihood of 300 points, with a length scale for each of 4 inputs."""

    def loss(log_lengths, log_signal, log_noise, x, y):
        z = x / xp.exp(log_lengths)
        distances = xp.sum((z[:, None, :] - z[None, :, :]) ** 2, axis=-1)
        kernel = xp.exp(2 * log_signal) * xp.exp(-0.5 * distances) + xp.exp(2 * log_noise) * xp.eye(300)
        lower = xp.linalg.cholesky(kernel)
        white = xp.solve_lower(lower, y)
        return 0.5 * white @ white + xp.sum(xp.log(xp.diag(lower))) + 150 * np.log(2 * np.pi)

    x = rng.uniform(-2, 2, (300, 4))
    y = np.sin(2 * x[:, 0]) + x[:, 1] * np.cos(x[:, 2]) + rng.normal(0, 0.1, 300)
    return Gradient(loss, [np.zeros(4), 0.0, -2.0], [x, y])


def jacobian(xp, rng):
    """What least squares asks for: 400 residuals of a spectrum by 14 parameters, four peaks on a slope."""

    def residuals(p, x, y, sigma):
        model = p[0] + p[1] * x
        for i in range(2, 14, 3):
            height, centre, width = p[i], p[i + 1], p[i + 2]
            model = model + height / (1 + ((x - centre) / width) ** 2)
        return (model - y) / sigma

    truth = np.array([20, 1.5, 300, 2, 0.2, 120, 4.1, 0.35, 500, 6, 0.15, 80, 8.2, 0.5])
    x = np.linspace(0, 10, 400)
    y = rng.poisson(residuals(truth, x, 0, 1)).astype(float)
    return Jacobian(residuals, [truth * rng.normal(1, 0.03, 14)], [x, y, np.sqrt(y)])


def per_sample(xp, rng):
    """The 256 separate gradients of a 40-64-64-5 classifier that private training would clip."""

    def loss(w1, b1, w2, b2, w3, b3, x, label):
        hidden = xp.tanh(xp.dense(xp.tanh(xp.dense(x, w1, b1)), w2, b2))
        return xp.cross_entropy(xp.dense(hidden, w3, b3)[None], label[None])

    return PerSample(loss, layers(rng, 40, 64, 64, 5), [normal(rng, 256, 40), rng.integers(5, size=256)])


def soap_film(xp, rng):
    """The area of a mesh of 722 triangles, by its 400 vertices."""

    def area(vertices, faces):
        a, b, c = (xp.lookup(vertices, faces[:, corner]) for corner in range(3))
        return 0.5 * xp.sum(xp.norm(xp.cross(b - a, c - a), axis=1))

    x, y = np.mgrid[-1:1:20j, -1:1:20j].reshape(2, -1)
    vertices = np.column_stack([x, y, x * y + rng.normal(0, 0.02, 400)])
    corners = np.arange(400).reshape(20, 20)[:-1, :-1].reshape(-1, 1)
    faces = np.concatenate([corners + np.array(offsets) for offsets in ((0, 20, 21), (0, 21, 1))])
    return Gradient(area, [vertices], [faces])


CASES = [
    workload("likelihood", likelihood),
    workload("mixture", mixture),
    workload("lennard-jones", lennard_jones),
    # torch.compile unrolls the loop, and takes about ten seconds to compile each of its hundred steps.
    workload("predator-prey", predator_prey, (JIT, PLAIN, *(p for p in PEERS if p != "torch.compile"))),
    workload("embeddings", embeddings),
    workload("stencil", stencil),
    workload("gaussian-process", gaussian_process),
    workload("jacobian", jacobian),
    workload("per-sample", per_sample),
    workload("soap-film", soap_film),
]

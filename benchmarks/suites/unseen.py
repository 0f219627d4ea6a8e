"""Ten workloads written without sight of the compiler: astronomy, physics, economics and language."""

import numpy as np

from benchmarks.suites.core import layers, normal
from benchmarks.workload import SGD, Gradient, Jacobian, PerSample, Step, workload


def exoplanets(xp, rng):
    """A sampler's log likelihood: 120 radial velocities of a star with 2 planets, from 3 spectrographs."""

    def velocity(xp, orbits, t):
        period, amplitude = xp.exp(orbits[0]), xp.exp(orbits[1])
        e, omega = orbits[2] ** 2 + orbits[3] ** 2, xp.arctan2(orbits[3], orbits[2])
        mean = 2 * np.pi * (t[:, None] - orbits[4]) / period
        anomaly = mean + e * xp.sin(mean)
        for _ in range(4):  # Newton's method for Kepler's equation
            anomaly = anomaly - (anomaly - e * xp.sin(anomaly) - mean) / (1 - e * xp.cos(anomaly))
        true = 2 * xp.arctan2(xp.sqrt(1 + e) * xp.sin(anomaly / 2), xp.sqrt(1 - e) * xp.cos(anomaly / 2))
        return xp.sum(amplitude * (xp.cos(true + omega) + e * xp.cos(omega)), axis=1)

    def log_likelihood(orbits, offset, log_jitter, t, seen, error, instrument):
        residual = seen - velocity(xp, orbits, t) - xp.lookup(offset, instrument)
        variance = error**2 + xp.lookup(xp.exp(2 * log_jitter), instrument)
        return -0.5 * xp.sum(residual**2 / variance + xp.log(2 * np.pi * variance))

    truth = np.array([np.log([20.9, 142.4]), np.log([12, 5]), [0.3, -0.2], [0.25, 0.5], [4, 60]])
    t, error, instrument = np.sort(rng.uniform(0, 900, 120)), rng.uniform(1, 3, 120), np.arange(120) // 40
    seen = velocity(np, truth, t) + rng.normal(0, 2, 3)[instrument] + rng.normal(0, np.hypot(error, 1.5))
    params = [truth + rng.normal(0, 0.002, (5, 2)), np.zeros(3), np.zeros(3)]
    return Gradient(log_likelihood, params, [t, seen, error, instrument])


def mixed_logit(xp, rng):
    """A mixed logit's simulated likelihood: 300 people, 100 draws of 5 tastes, 8 choices among 4 offers."""

    def loss(mean, spread, offers, chosen, draws):
        tastes = mean + draws @ xp.tril(spread).T
        utility = xp.einsum("ntjk,nrk->nrtj", offers, tastes)
        odds = xp.exp(utility - xp.amax(utility, axis=3, keepdims=True))
        shares = odds / xp.sum(odds, axis=3, keepdims=True)
        picked = xp.sum(shares * chosen[:, None], axis=3)
        return -xp.sum(xp.log(xp.mean(xp.prod(picked, axis=2), axis=1)))

    offers, tastes = rng.normal(size=(300, 8, 4, 5)), rng.normal([-1, -0.5, 0.3, 0.8, 0.1], 0.5, (300, 5))
    utility = np.einsum("ntjk,nk->ntj", offers, tastes) + rng.gumbel(size=(300, 8, 4))
    data = [offers, np.eye(4)[utility.argmax(axis=2)], rng.normal(size=(300, 100, 5))]
    return Gradient(loss, [rng.normal(0, 0.3, 5), 0.3 * np.eye(5)], data)


def autoencoder(xp, rng):
    """An Adam step of a variational autoencoder: 100 binary images, 784-200-20 and back, in float32."""

    def loss(w1, b1, w2, b2, w3, b3, w4, b4, images, noise):
        x = images.reshape((100, -1))
        code = xp.dense(xp.softplus(xp.dense(x, w1, b1)), w2, b2)
        mean, log_variance = code[:, :20], code[:, 20:]
        z = mean + xp.exp(0.5 * log_variance) * noise
        logits = xp.dense(xp.softplus(xp.dense(z, w3, b3)), w4, b4)
        misfit = xp.sum(xp.softplus(logits) - x * logits, axis=1)
        divergence = -0.5 * xp.sum(1 + log_variance - mean**2 - xp.exp(log_variance), axis=1)
        return xp.mean(misfit + divergence)

    images = (rng.random((100, 7, 7)) < 0.2).repeat(4, axis=1).repeat(4, axis=2).astype(np.float32)
    params = [*layers(rng, 784, 200, 40), *layers(rng, 20, 200, 784)]
    return Step(loss, params, [images, normal(rng, 100, 20)])


def molten_salt(xp, rng):
    """The energy and forces of 216 ions in a periodic box: 23,220 pairs, damped Coulomb with a cutoff."""
    erfc, box, cutoff = xp.special().erfc, 18.6, 9.0

    def energy(positions, charge, radius, i, j):
        apart = xp.lookup(positions, i) - xp.lookup(positions, j)
        r = xp.norm(apart - box * xp.round(apart / box), axis=1)  # to the nearest image
        coulomb = 14.4 * xp.lookup(charge, i) * xp.lookup(charge, j) * erfc(0.25 * r) / r
        repulsion = 0.21 * xp.exp((xp.lookup(radius, i) + xp.lookup(radius, j) - r) / 0.317)
        return xp.sum(xp.where(r < cutoff, coulomb + repulsion - 7 / r**6, 0))

    sites = np.array(list(np.ndindex(6, 6, 6)))
    sodium = sites.sum(axis=1) % 2 == 0
    ions = [np.where(sodium, 1.0, -1.0), np.where(sodium, 1.17, 1.585)]
    positions = (3.1 * sites + rng.normal(0, 0.25, (216, 3))) % box
    return Gradient(energy, [positions], [*ions, *np.triu_indices(216, 1)])


def epidemic(xp, rng):
    """The Poisson likelihood of daily cases in an SEIR model: 9 age groups, 20 midpoint steps, a lockdown."""

    def loss(log_rates, log_susceptibility, log_seed, contacts, population, cases):
        rates, susceptibility = xp.exp(log_rates), xp.exp(log_susceptibility)
        beta, sigma, gamma, lockdown = rates[0], rates[1], rates[2], rates[3]

        def slope(t, s, e, i):
            mixing = 1 - lockdown * xp.sigmoid(t - 10)
            infections = beta * mixing * susceptibility * s * (contacts @ (i / population))
            return -infections, infections - sigma * e, sigma * e - gamma * i

        def day(carry, reported):
            t, s, e, i, total = carry
            ds, de, di = slope(t, s, e, i)
            middle = s + ds / 2, e + de / 2, i + di / 2
            ds, de, di = slope(t + 0.5, *middle)
            expected = 0.4 * sigma * middle[1]
            return t + 1, s + ds, e + de, i + di, total + xp.sum(expected - reported * xp.log(expected))

        seed, zero = xp.exp(log_seed) * population, xp.zeros_like(beta)
        return xp.scan(day, (zero, population - 2 * seed, seed, seed, zero), cases, unroll=4)[4]

    ages, population = np.arange(9), 1e4 * np.array([11, 12, 13, 14, 13, 13, 11, 8, 5])
    contacts = 0.5 + 4 * np.exp(-np.abs(ages[:, None] - ages))
    cases = rng.poisson(np.outer(np.exp(2 - ((np.arange(20) - 13) / 9) ** 2), population / 1e4))
    params = [np.log([0.07, 0.3, 0.2, 0.7]), rng.normal(0, 0.2, 9), -7.0]
    return Gradient(loss, params, [contacts, population, cases.astype(float)])


def word2vec(xp, rng):
    """An SGD step of CBOW: 10,000 words of 100 numbers, 512 padded contexts of 8, 5 negatives, float32."""

    def loss(inputs, outputs, context, present, word, negatives):
        bag = xp.sum(xp.lookup(inputs, context) * present[:, :, None], axis=1)
        hidden = bag / xp.sum(present, axis=1, keepdims=True)
        right = xp.sum(hidden * xp.lookup(outputs, word), axis=1)
        wrong = xp.einsum("bd,bkd->bk", hidden, xp.lookup(outputs, negatives))
        return xp.mean(xp.softplus(-right) + xp.sum(xp.softplus(wrong), axis=1))

    def words(power, *shape):
        frequency = np.arange(10, 10_010) ** -power
        return rng.choice(10_000, shape, p=frequency / frequency.sum())

    present = np.arange(8) < rng.integers(4, 9, (512, 1))
    data = [words(1.0, 512, 8) * present, present.astype(np.float32), words(1.0, 512), words(0.75, 512, 5)]
    return Step(loss, [0.1 * normal(rng, 10_000, 100) for _ in range(2)], data, SGD(1.0))


def cavity(xp, rng):
    """The squared residual of steady Navier-Stokes flow under a lid: upwind, on 256 by 256 cells, float32."""
    h, viscosity = 1 / 256, 0.01

    def transport(f, u, v):
        centre, west, east, south, north = f[1:-1, 1:-1], f[1:-1, :-2], f[1:-1, 2:], f[:-2, 1:-1], f[2:, 1:-1]
        along_x = u * xp.where(u > 0, centre - west, east - centre) / h
        along_y = v * xp.where(v > 0, centre - south, north - centre) / h
        return along_x + along_y - viscosity * (west + east + south + north - 4 * centre) / h**2

    def d_dx(f):
        return (f[1:-1, 2:] - f[1:-1, :-2]) / (2 * h)

    def d_dy(f):
        return (f[2:, 1:-1] - f[:-2, 1:-1]) / (2 * h)

    def loss(u, v, p, lid):
        walled_u, walled_v, walled_p = xp.pad(u, 1) + lid, xp.pad(v, 1), xp.pad(p, 1, mode="edge")
        momentum_x = transport(walled_u, u, v) + d_dx(walled_p)
        momentum_y = transport(walled_v, u, v) + d_dy(walled_p)
        divergence = d_dx(walled_u) + d_dy(walled_v)
        return xp.mean(momentum_x**2) + xp.mean(momentum_y**2) + xp.mean(divergence**2)

    y, x = np.pi * np.mgrid[0:1:256j, 0:1:256j]
    vortex = [-(np.sin(x) ** 2) * np.sin(2 * y), np.sin(2 * x) * np.sin(y) ** 2, np.cos(x) * np.cos(y)]
    lid = np.zeros((258, 258), np.float32)
    lid[-1] = 1
    return Gradient(loss, [0.3 * f.astype(np.float32) + 0.01 * normal(rng, 256, 256) for f in vortex], [lid])


def light_curves(xp, rng):
    """A quasi-periodic Gaussian process for each of 32 stars, seen 60 times each, by 5 numbers a star."""

    def loss(log_hyper, level, t, flux, error):
        hyper = xp.exp(log_hyper)[:, :, None, None]
        amplitude, period, lifetime, roughness = hyper[0], hyper[1], hyper[2], hyper[3]
        lag = xp.abs(t[:, :, None] - t[:, None, :])
        kernel = amplitude**2 * xp.exp(-lag / lifetime - roughness * xp.sin(np.pi * lag / period) ** 2)
        lower = xp.linalg.cholesky(kernel + error[:, :, None] ** 2 * xp.eye(60))
        white = xp.solve_lower(lower, (flux - level[:, None])[:, :, None])
        return 0.5 * xp.sum(white**2) + xp.sum(xp.log(xp.diagonal(lower, 0, 1, 2)))

    t, period = np.sort(rng.uniform(0, 80, (32, 60))), rng.uniform(5, 25, 32)
    error = rng.uniform(0.1, 0.3, (32, 60))
    flux = np.sin(2 * np.pi * t / period[:, None] + rng.uniform(0, 6, (32, 1))) + rng.normal(0, error)
    log_hyper = np.log([np.ones(32), period, 4 * period, np.ones(32)]) + rng.normal(0, 0.05, (4, 32))
    return Gradient(loss, [log_hyper, flux.mean(axis=1)], [t, flux, error])


def power_flow(xp, rng):
    """What Newton's method asks for: 53 power mismatches of a 30-bus grid, by 29 angles and 24 voltages."""

    def mismatch(x, held, conductance, susceptance, active, reactive):
        angle, voltage = xp.concatenate([xp.zeros_like(x[:1]), x[:29]]), xp.concatenate([held, x[29:]])
        apart, products = angle[:, None] - angle[None, :], xp.outer(voltage, voltage)
        p = xp.sum(products * (conductance * xp.cos(apart) + susceptance * xp.sin(apart)), axis=1)
        q = xp.sum(products * (conductance * xp.sin(apart) - susceptance * xp.cos(apart)), axis=1)
        return xp.concatenate([(p - active)[1:], (q - reactive)[6:]])

    start = np.concatenate([np.arange(30), rng.choice(30, 11, replace=False)])  # a ring, and 11 ties
    end = (start + np.concatenate([np.ones(30, int), rng.integers(2, 15, 11)])) % 30
    incidence = np.eye(30)[start] - np.eye(30)[end]
    admittance = incidence.T / (rng.uniform(0.02, 0.1, 41) + 1j * rng.uniform(0.1, 0.3, 41)) @ incidence
    active = np.concatenate([np.full(6, 0.4), -rng.uniform(0, 0.2, 24)])
    data = [rng.uniform(1, 1.06, 6), admittance.real.copy(), admittance.imag.copy(), active, 0.3 * active]
    return Jacobian(mismatch, [np.concatenate([rng.normal(0, 0.05, 29), rng.normal(1, 0.02, 24)])], data)


def quantum_dot(xp, rng):
    """The 512 separate gradients that variational Monte Carlo needs: a determinant of 6 neural orbitals."""

    def log_amplitude(w1, b1, w2, b2, log_widths, log_range, electrons):
        apart = electrons[:, None, :] - electrons[None, :, :]
        r = xp.sqrt(xp.sum(apart**2, axis=2) + xp.eye(6))
        r2 = xp.sum(electrons**2, axis=1, keepdims=True)
        features = xp.concatenate([electrons, r2, xp.mean(apart / r[:, :, None], axis=1)], axis=1)
        orbitals = xp.dense(xp.tanh(xp.dense(features, w1, b1)), w2, b2) * xp.exp(-xp.exp(log_widths) * r2)
        jastrow = xp.sum(xp.triu(r / (3 + r / xp.exp(log_range)), 1))
        return xp.linalg.slogdet(orbitals)[1] + jastrow

    params = [*(p.astype(float) for p in layers(rng, 5, 32, 6)), rng.normal(-0.7, 0.1, 6), 0.0]
    return PerSample(log_amplitude, params, [rng.normal(size=(512, 6, 2))])


CASES = [
    workload("exoplanets", exoplanets),
    workload("mixed-logit", mixed_logit),
    workload("autoencoder", autoencoder),
    workload("molten-salt", molten_salt),
    workload("epidemic", epidemic),
    workload("word2vec", word2vec),
    workload("cavity", cavity),
    workload("light-curves", light_curves),
    workload("power-flow", power_flow),
    workload("quantum-dot", quantum_dot),
]

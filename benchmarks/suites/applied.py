"""Ten more workloads written as users write NumPy: statistics, filters, graphs and images."""

import numpy as np

from benchmarks.suites.core import glorot, layers, normal
from benchmarks.workload import Adam, Gradient, Jacobian, PerSample, Step, workload


def cox(xp, rng):
    """Cox's partial likelihood with a ridge penalty: 10,000 patients, latest time first, 15 covariates."""

    def loss(beta, x, died):
        risk = x @ beta
        risk = risk - xp.amax(risk)
        log_at_risk = xp.log(xp.cumsum(xp.exp(risk), axis=0))
        return -xp.sum(died * (risk - log_at_risk)) / xp.sum(died) + 0.005 * xp.sum(beta**2)

    x = np.column_stack([rng.normal(size=(10_000, 10)), rng.integers(2, size=(10_000, 5))])
    death, censoring = rng.exponential(np.exp(-x @ rng.normal(0, 0.3, 15))), rng.exponential(2, 10_000)
    order = np.argsort(-np.minimum(death, censoring))
    return Gradient(loss, [rng.normal(0, 0.1, 15)], [x[order], (death < censoring)[order].astype(float)])


def item_response(xp, rng):
    """A sampler's log density: the graded response model for 60 people, 8 questions and 5 ordered answers."""

    def log_density(ability, log_slope, first_cut, log_gaps, person, item, answer):
        cuts = xp.cumsum(xp.concatenate([first_cut[:, None], xp.exp(log_gaps)], axis=1), axis=1)
        slope = xp.exp(log_slope)
        above = xp.sigmoid(xp.lookup(slope, item) * xp.lookup(ability, person) - xp.lookup(cuts, item).T)
        p = xp.concatenate([1 - above[:1], above[:-1] - above[1:], above[-1:]])
        fit = xp.sum(xp.log(p[answer, xp.arange(400)]))
        prior = -0.5 * xp.sum(ability**2) - 2 * xp.sum(log_slope**2) - 0.5 * xp.sum((cuts / 3) ** 2)
        return fit + prior + xp.sum(log_gaps)

    person, item = np.divmod(np.sort(rng.choice(60 * 8, 400, replace=False)), 8)  # some go unanswered
    answer = np.digitize(rng.normal(size=60)[person] + rng.logistic(size=400), [-2, -0.7, 0.7, 2])
    params = [rng.normal(size=60), rng.normal(0, 0.2, 8), rng.normal(-2, 0.3, 8), rng.normal(0, 0.2, (8, 3))]
    return Gradient(log_density, params, [person, item, answer])


def hidden_markov(xp, rng):
    """The forward algorithm in logarithms: 6 hidden states, 30 symbols, and 200 sequences of 20."""

    def log_normalize(logits):
        return logits - xp.logsumexp(logits, -1)[..., None]

    def loss(start, transition, emission, symbols):
        log_a, log_b = log_normalize(transition), log_normalize(emission).T

        def step(alpha, seen):
            return xp.logsumexp(alpha[:, :, None] + log_a, 1) + xp.lookup(log_b, seen)

        alpha = xp.scan(step, log_normalize(start) + xp.lookup(log_b, symbols[0]), symbols[1:])
        return -xp.mean(xp.logsumexp(alpha, 1))

    states = np.cumsum(rng.random((20, 200)) < 0.2, axis=0) + rng.integers(6, size=200)
    symbols = (5 * states + rng.poisson(2, states.shape)) % 30
    params = [np.zeros(6), 2 * np.eye(6) + rng.normal(0, 0.1, (6, 6)), rng.normal(0, 0.5, (6, 30))]
    return Gradient(loss, params, [symbols])


def tsne(xp, rng):
    """The divergence that exact t-SNE minimizes, by the places of 1,000 points in the plane, in float32."""

    def divergence(y, p):
        squares = xp.sum(y**2, axis=1)
        kernel = 1 / (1 + squares[:, None] + squares[None, :] - 2 * y @ y.T)
        q = kernel / (xp.sum(kernel) - xp.trace(kernel))
        return xp.sum(p * xp.log(p / xp.clip(q, 1e-12, 1)))

    x = rng.normal(0, 2, (10, 8))[rng.integers(10, size=1000)] + rng.normal(size=(1000, 8))
    squares = np.sum(x**2, axis=1)
    near = np.exp(-(squares[:, None] + squares - 2 * x @ x.T) / 4)
    np.fill_diagonal(near, 0)
    near /= near.sum(axis=1, keepdims=True)
    p = np.maximum((near + near.T) / 2000, 1e-12).astype(np.float32)
    return Gradient(divergence, [normal(rng, 1000, 2)], [p])


def kalman(xp, rng):
    """A Kalman filter's likelihood, by its noise levels: a position and velocity in the plane, 12 fixes."""

    def loss(log_process, log_sensor, mean, covariance, f, h, fixes):
        q, r = xp.diag(xp.exp(2 * log_process)), xp.diag(xp.exp(2 * log_sensor))

        def step(carry, fix):
            x, p, total = carry
            x, p = f @ x, f @ p @ f.T + q
            surprise, s = fix - h @ x, h @ p @ h.T + r
            precision = xp.linalg.inv(s)
            gain = p @ h.T @ precision
            total = total + 0.5 * (surprise @ precision @ surprise + xp.log(xp.linalg.det(s)))
            return x + gain @ surprise, p - gain @ h @ p, total

        start = mean, covariance, xp.zeros_like(mean[0])
        return xp.scan(step, start, fixes, unroll=12)[2] + 12 * np.log(2 * np.pi)

    velocity = 1 + np.cumsum(rng.normal(0, 0.2, (12, 2)), axis=0)
    fixes = np.cumsum(0.5 * velocity, axis=0) + rng.normal(0, 0.3, (12, 2))
    model = [np.zeros(4), 10 * np.eye(4), np.eye(4) + 0.5 * np.eye(4, k=2), np.eye(2, 4)]
    return Gradient(loss, [np.full(4, -1.5), np.full(2, -1.0)], [*model, fixes])


def graph(xp, rng):
    """An Adam step of a 64-32-7 graph attention network: 2,700 nodes, 13,500 edges, 140 labels, float32."""

    def layer(h, weight, attention, source, target):
        h = h @ weight
        score = xp.lookup(h @ attention[:, 0], source) + xp.lookup(h @ attention[:, 1], target)
        strength = xp.exp(xp.where(score > 0, score, 0.2 * score))[:, None]
        messages = xp.segment_sum(strength * xp.lookup(h, source), target, 2700)
        return messages / xp.segment_sum(strength, target, 2700)

    def loss(w1, a1, w2, a2, x, source, target, labelled, labels):
        hidden = xp.relu(layer(x, w1, a1, source, target))
        return xp.cross_entropy(xp.lookup(layer(hidden, w2, a2, source, target), labelled), labels)

    fame = 1 / np.arange(10, 2710)
    citing, cited = rng.integers(2700, size=5400), rng.choice(2700, 5400, p=fame / fame.sum())
    nodes = np.arange(2700)
    edges = [np.concatenate([citing, cited, nodes]), np.concatenate([cited, citing, nodes])]
    known = [rng.choice(2700, 140, replace=False), rng.integers(7, size=140)]
    params = [glorot(rng, *shape) for shape in ((64, 32), (32, 2), (32, 7), (7, 2))]
    return Step(loss, params, [normal(rng, 2700, 64), *edges, *known], Adam(5e-3))


def inpainting(xp, rng):
    """Total-variation inpainting of a noisy 384 by 512 colour image that lacks 30% of its pixels, float32."""

    def energy(image, observed, known):
        down = image[1:, :-1] - image[:-1, :-1]
        across = image[:-1, 1:] - image[:-1, :-1]
        variation = xp.sum(xp.sqrt(xp.sum(down**2 + across**2, axis=2) + 1e-6))
        return 0.5 * xp.sum(known[:, :, None] * (image - observed) ** 2) + 0.1 * variation

    known = (rng.random((384, 512)) > 0.3).astype(np.float32)
    tiles = rng.random((12, 16, 3), np.float32).repeat(32, axis=0).repeat(32, axis=1)
    observed = known[:, :, None] * (tiles + 0.1 * normal(rng, 384, 512, 3))
    return Gradient(energy, [observed + 0.05 * normal(rng, 384, 512, 3)], [observed, known])


def sparse_process(xp, rng):
    """Titsias's bound for a Matérn Gaussian process: 2,000 points in 3 dimensions and 64 inducing points."""

    def matern(a, b):
        squares = xp.sum(a**2, axis=1)[:, None] + xp.sum(b**2, axis=1) - 2 * a @ b.T
        r = xp.sqrt(5 * xp.clip(squares, 1e-12, np.inf))
        return (1 + r + r**2 / 3) * xp.exp(-r)

    def loss(inducing, log_lengths, log_signal, log_noise, x, y):
        lengths, variance, noise = xp.exp(log_lengths), xp.exp(2 * log_signal), xp.exp(log_noise)
        z = inducing / lengths
        lower = xp.linalg.cholesky(variance * matern(z, z) + 1e-6 * xp.eye(64))
        a = xp.solve_lower(lower, variance * matern(z, x / lengths)) / noise
        gram = a @ a.T
        inner = xp.linalg.cholesky(gram + xp.eye(64))
        c = xp.solve_lower(inner, a @ y) / noise
        log_det = xp.sum(xp.log(xp.diag(inner))) + 2000 * log_noise
        unexplained = 2000 * variance / noise**2 - xp.trace(gram)
        return log_det + 0.5 * (y @ y / noise**2 - c @ c + unexplained) + 1000 * np.log(2 * np.pi)

    x = rng.uniform(-3, 3, (2000, 3))
    y = np.sin(x[:, 0]) * np.cos(x[:, 1]) + 0.3 * x[:, 2] + rng.normal(0, 0.2, 2000)
    return Gradient(loss, [rng.uniform(-3, 3, (64, 3)), np.full(3, 0.5), 0.0, -1.0], [x, y])


def robot_arm(xp, rng):
    """What inverse kinematics asks for: the 12 numbers of a hand's pose, by the angles of 7 joints."""

    def pose(angles, generators, links):
        rotation, position = xp.eye(3), 0
        for joint in range(7):
            k, angle = generators[joint], angles[joint]
            rotation = rotation @ (xp.eye(3) + xp.sin(angle) * k + (1 - xp.cos(angle)) * k @ k)  # Rodrigues
            position = position + rotation @ links[joint]
        return xp.concatenate([position, rotation.ravel()])

    axes = np.eye(3)[[2, 1, 2, 1, 2, 1, 2]]
    generators = np.array([np.cross(np.eye(3), axis) for axis in axes])
    links = np.outer([0.34, 0.2, 0.2, 0.2, 0.2, 0.08, 0.05], [0, 0, 1]) + rng.normal(0, 0.01, (7, 3))
    return Jacobian(pose, [rng.uniform(-1.5, 1.5, 7)], [generators, links])


def influence(xp, rng):
    """The 128 separate gradients of a convolutional classifier of 100 DNA bases, 32 motifs of 9, float32."""

    def loss(motifs, bias, gain, shift, weight, offset, bases, bound):
        windows = xp.concatenate([bases[i : i + 92] for i in range(9)], axis=1)
        found = xp.amax(xp.relu(xp.dense(windows, motifs, bias)), axis=0)
        centred = found - xp.mean(found)
        features = gain * centred / xp.sqrt(xp.mean(centred**2) + 1e-5) + shift
        logit = xp.dense(features, weight, offset)[0]
        return xp.softplus(logit) - bound * logit

    params = [*layers(rng, 36, 32), np.ones(32, np.float32), np.zeros(32, np.float32), *layers(rng, 32, 1)]
    bases = np.eye(4, dtype=np.float32)[rng.integers(4, size=(128, 100))]
    return PerSample(loss, params, [bases, rng.integers(2, size=128).astype(np.float32)])


CASES = [
    workload("cox", cox),
    workload("item-response", item_response),
    workload("hidden-markov", hidden_markov),
    workload("t-sne", tsne),
    workload("kalman", kalman),
    workload("graph-attention", graph),
    workload("inpainting", inpainting),
    workload("sparse-process", sparse_process),
    workload("robot-arm", robot_arm),
    workload("influence", influence),
]

import contextlib
import functools
import io
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import autodiff as ad
import nn
from autodiff import distributed
from autodiff.distributed.world import World
from nn import checkpoints
from nn.data import Dataset
from nn.distributed.coupling import coupled_axes
from tests.distributed.on_ranks.common import (
    LABELS,
    X,
    Y,
    assert_close,
    assert_same_everywhere,
    is_last,
    network,
    values,
)


def fit(model, y=Y, optimizer=None, **options):
    defaults = {"loss": nn.mse, "epochs": 3, "batch_size": 11, "progress": False, "distributed": True}
    return nn.fit(model, X, y, optimizer=optimizer or nn.SGD(lr=0.02, momentum=0.5), **defaults | options)


def compare(make, y, **options):
    """Train on all ranks and alone, each from rank 0's seed."""
    found = []
    for shared in True, False:
        model = make(distributed.rank() * shared)
        history = fit(model, y, distributed=shared, **options)
        found.append((values(model), dict(history), ad.random.stream.item()))
    assert_close(*found)
    assert_same_everywhere(found[0])
    return found[0][1]


def check_uneven_short_and_empty_shares_match_one_process():
    for size in None, 11, 12:  # the last batch has 37, 4 or 1 rows
        compare(network, Y, batch_size=size, validation=(X[:13], Y[:13]), metrics=["mae"])


def check_a_step_is_one_allreduce_between_compiled_halves():
    counts = []
    for epochs in 1, 5:
        with (
            mock.patch.object(World, "_finish", autospec=True, side_effect=World._finish) as calls,
            mock.patch.object(ad, "jit", functools.partial(keeping, jitted := [], ad.jit)),
        ):
            fit(network(0), epochs=epochs)
        counts.append(calls.call_count)
    several = distributed.size() > 1
    assert counts[1] - counts[0] == 16 * several
    assert sum(bool(function.executables) for function in jitted) == 1 + several


def keeping(jitted, jit, function):
    jitted.append(jit(function, strict=True))
    return jitted[-1]


def check_losses_that_are_no_mean_over_rows_match_too():
    weighted = functools.partial(nn.cross_entropy, weight=np.array([1.0, 5.0, 0.2]))
    classifier = functools.partial(network, outputs=3)
    compare(classifier, LABELS, loss=weighted, validation=0.2, metrics=["accuracy"])
    compare(classifier, LABELS, loss=functools.partial(nn.cross_entropy, ignore_index=2), jit=False)
    compare(network, Y, loss=functools.partial(nn.mse, reduction="sum"), batch_size=12, jit=False)
    compare(network, Y, loss=lambda p, y: np.sqrt(nn.mse(p, y)), jit=False)


class WithSpread(nn.Module):
    def __init__(self, seed):
        self.mean, self.spread = network(seed), ad.variable([0.1, 0.2])

    def forward(self, x):
        return {"mean": self.mean(x), "spread": self.spread * 2, "across": self.mean(x).T}


def check_outputs_with_no_rows_or_with_rows_on_another_axis():
    for power in 1, 2:

        def loss(p, y, power=power):
            error = nn.mse(p["mean"], y) + nn.mae(p["across"].T, y)
            return error**power * np.exp(-p["spread"]).mean() + p["spread"].sum()

        compare(WithSpread, Y, loss=loss, jit=False)
        with ad.no_grad():
            axes = coupled_axes(WithSpread(0), loss, Dataset((X, Y)))
        assert axes == (None if power == 1 else [0, None, 1])


def check_all_stop_early_together():
    history = compare(network, Y, validation=(X, -Y), patience=2, epochs=50, jit=False)
    assert len(history["loss"]) < 10
    history = fit(network(0), callback=lambda epoch, _: epoch == 1 and is_last(), jit=False)
    assert len(history["loss"]) == 2


def check_one_rank_prints_and_saves():
    model, out, err = network(0), io.StringIO(), io.StringIO()

    def callback(epoch, _):
        print("saving")
        nn.save("model.safetensors", model)
        nn.load("model.safetensors", copy)
        assert_close(values(copy), values(model), 0)

    copy = network(1)
    with (
        mock.patch.object(checkpoints, "_write_atomically", wraps=checkpoints._write_atomically) as write,
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        if distributed.rank() == 0:  # a habit from elsewhere, which must not make anyone wait
            nn.save("model.safetensors", model)
        fit(model, callback=callback, progress=True, jit=False)
        if distributed.rank() == 0:
            nn.save("model.safetensors", model)
    seen = write.call_count, out.getvalue().count("saving"), "epoch" in err.getvalue()
    assert seen == ((0, 0, False) if distributed.rank() else (5, 3, True))
    distributed.barrier()
    nn.save(own := f"rank{distributed.rank()}.safetensors", model)
    assert Path(own).exists()


def check_resuming_is_exact_even_if_only_rank_0_loads():
    def fresh(seed):
        return network(seed, nn.BatchNorm(5, dtype=float), nn.Dropout(0.3)), nn.Adam(lr=0.01)

    model, optimizer = fresh(0)
    fit(model, Y, optimizer, epochs=2, jit=False)
    nn.save("resume.safetensors", model, optimizer)
    expected = fit(model, Y, optimizer, jit=False)
    resumed, optimizer = fresh(7 + distributed.rank())
    if distributed.rank() == 0:
        nn.load("resume.safetensors", resumed, optimizer)
    assert fit(resumed, Y, optimizer, jit=False)["loss"] == expected["loss"]
    assert_close(values(resumed), values(model), 0)
    assert_same_everywhere(values(resumed))


def check_errors_in_callbacks_and_metrics_reach_all():
    with pytest.raises(ZeroDivisionError):
        fit(network(0), callback=lambda *_: 1 / (not is_last()), jit=False)
    with pytest.raises(ZeroDivisionError):
        fit(network(0), metrics=[lambda *_: 1 / 0], jit=False)


def check_ranks_with_different_arguments_are_told_so():
    if distributed.size() == 1:
        return
    with pytest.raises(ValueError, match="differ in their data"):
        fit(network(0), Y + is_last())
    with pytest.raises(ValueError, match="differ in epochs"):
        fit(network(0), epochs=1 + is_last())
    outside = ad.variable(1.0)
    with pytest.raises(ValueError, match="variable outside the model"):
        fit(network(0), loss=lambda p, y: nn.mse(p * outside, y))

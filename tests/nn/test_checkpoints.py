import copy
import json
import os
import pickle
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import autodiff as ad
import nn

HERE = Path(__file__).parent
X = np.sin(np.arange(60.0)).reshape(20, 3)
Y = np.arange(20) % 2


def build():
    hidden = nn.Dense(3, 3, "tanh", name="hidden", dtype=np.float64)
    return nn.Sequential(hidden, nn.BatchNorm1d(3), nn.Dropout(0.25), nn.Dense(3, 2))


def train(model, optimizer, epochs, jit=False, size=10):
    options = {"loss": nn.cross_entropy, "batch_size": size, "progress": False, "jit": jit}
    return nn.fit(model, X, Y, optimizer=optimizer, epochs=epochs, **options)["loss"]


def values(model):
    return {key: value.tolist() for key, value in model.state_dict().items()}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


@pytest.mark.parametrize(
    ("make", "jit"),
    [
        (lambda model: nn.Adam(lr=0.05, schedule=nn.CosineSchedule(9)), True),
        (lambda model: nn.SGD(model, lr=0.1), True),
        (lambda model: nn.AdamW(model, amsgrad=True, clip_norm=0.5), False),
        (lambda model: nn.SGD([{"params": model[0], "lr": 0.2}, {"params": model[1:]}], momentum=0.9), False),
        (lambda model: nn.RMSprop(centered=True), False),
        (nn.Adagrad, False),
        (nn.Adadelta, False),
    ],
)
def test_resumed_training_equals_uninterrupted(path, make, jit):
    def start(seed):
        ad.seed(seed)
        model = build()
        return model, make(model)

    whole, optimizer = start(0)
    expected = train(whole, optimizer, 5, jit, size=8)
    model, optimizer = start(0)
    losses = train(model, optimizer, 2, jit, size=8)
    nn.save(path, model, optimizer)
    model, optimizer = start(1)
    optimizer.lr = 7.0
    nn.load(path, model, optimizer)
    assert losses + train(model, optimizer, 3, jit, size=8) == expected
    assert values(model) == values(whole)


def test_version_1_still_loads_and_resumes():
    model, optimizer = build(), nn.Adam(schedule=nn.StepSchedule(3, 0.5))
    nn.load(HERE / "data" / "version1.safetensors", model, optimizer)
    expected = json.loads((HERE / "data" / "version1.json").read_text())
    np.testing.assert_allclose(model.predict(X[:2]), expected["prediction"], rtol=1e-5)
    assert (optimizer.lr, optimizer.current_lr, optimizer.clip_norm) == (0.05, 0.025, 2.0)
    np.testing.assert_allclose(train(model, optimizer, 2), expected["next losses"], rtol=1e-5)


def test_transposed_strided_shared_complex_and_scalar_weights(path):
    class Odd(nn.Module):
        def __init__(self, base):
            whole = ad.Tensor(base)
            self.transposed, self.strided = ad.variable(base.T), ad.variable(whole[::-2, 1::2])
            self.again, self.scalar = self.transposed, ad.variable(base[1, 1])
            self.complex, self.count = ad.variable(whole.T * (1 + 2j)), ad.Tensor(int(base.sum()))

    saved, loaded = Odd(np.arange(12.0).reshape(3, 4)), Odd(np.zeros((3, 4)))
    assert not saved.transposed.data.flags.c_contiguous
    nn.save(path, saved)
    nn.load(path, loaded)
    assert values(loaded) == values(saved)
    assert load_file(path)["strided"].tolist() == [[9, 11], [1, 3]]


def test_variables_outside_the_model(path):
    model, scale = nn.Dense(3, 1), ad.variable(1.0)
    listed, unlisted = nn.Adam([model, scale]), nn.Adam()
    for optimizer in unlisted, listed:
        optimizer.minimize(nn.mse(model(X) * scale, Y))
    with pytest.raises(ValueError, match="Give it params"):
        nn.save(path, model, unlisted)
    nn.save(path, model, listed)
    fresh = ad.variable(5.0)
    nn.load(path, model, nn.Adam([model, fresh]))
    assert fresh.item() == scale.item() != 1


def test_loading_weights_alone_leaves_the_random_stream(path):
    model = build()
    nn.save(path, model, nn.SGD(model))
    ad.seed(5)
    before = ad.random.stream.item()
    nn.load(path, model)
    assert ad.random.stream.item() == before


def rewrite(path, **changes):
    with safe_open(path, "numpy") as file:
        metadata = file.metadata() | changes
    save_file(load_file(path), path, metadata)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-5]), "truncated"),
        (lambda path: path.write_bytes(path.read_bytes()[:40]), "truncated"),
        (lambda path: path.write_bytes(b""), "truncated"),
        (lambda path: rewrite(path, nn_checkpoint_version="2"), "version 2"),
        (lambda path: rewrite(path, optimizer="{"), "damaged"),
        (lambda path: save_file(load_file(path), path), "not written by nn.save"),
        (lambda path: nn.save(path, build()), "no optimizer state"),
        (lambda path: nn.save(path, build(), nn.SGD()), "of SGD, but the optimizer is Adam"),
        (lambda path: nn.save(path, build(), nn.Adam(schedule=nn.StepSchedule(2))), "had a schedule"),
        (lambda path: nn.save(path, m := build()[:3], nn.Adam(m, lr=5)), "no value for '3.weight'"),
        (lambda path: nn.save(path, m := build()[:3].append(nn.Dense(3, 5)), nn.Adam(m)), "has shape"),
    ],
)
def test_a_bad_file_changes_nothing(path, tmp_path, spoil, message):
    other = build()
    nn.save(path, other, nn.Adam(other))
    spoil(path)
    model = build()
    optimizer = nn.Adam(model)
    train(model, optimizer, 1)
    before = pickle.dumps((model, optimizer, ad.random.stream))
    with pytest.raises(ValueError, match=f"^load: .*{message}"):
        nn.load(path, model, optimizer)
    assert pickle.dumps((model, optimizer, ad.random.stream)) == before


@pytest.mark.skipif(os.name != "posix", reason="limits a process's file size")
@pytest.mark.parametrize("killed", [False, True])
def test_a_full_disk_or_a_kill_leaves_the_old_file(path, killed):
    nn.save(path, build())
    before = path.read_bytes()
    script = f"""
import resource, signal, sys, nn, safetensors.numpy
signal.signal(signal.SIGXFSZ, signal.{"SIG_DFL" if killed else "SIG_IGN"})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
nn.save(sys.argv[1], nn.Dense(100, 100))
"""
    done = subprocess.run([sys.executable, "-c", script, path], cwd=HERE.parents[1], capture_output=True)
    assert path.read_bytes() == before
    if killed:
        assert done.returncode == -signal.SIGXFSZ
    else:
        assert b"OSError" in done.stderr
        assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="uses links and permissions")
def test_saving_again_keeps_links_and_permissions(path, tmp_path):
    nn.save(path, build())
    path.chmod(0o600)
    (link := tmp_path / "latest").symlink_to(path)
    nn.save(link, nn.Dense(1, 1))
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o600
    assert set(load_file(path)) == {"weight", "bias"}


def test_bad_paths_and_arguments(tmp_path):
    with pytest.raises(FileNotFoundError, match="no folder"):
        nn.save(tmp_path / "absent" / "m", build())
    with pytest.raises(FileNotFoundError, match="absent"):
        nn.load(tmp_path / "absent", build())
    with pytest.raises(ValueError, match="not a plain file"):
        nn.save(tmp_path, build())
    with pytest.raises(TypeError, match=r"a path, an nn\.Module"):
        nn.save(build(), tmp_path / "m")


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda pair: pickle.loads(pickle.dumps(pair))])
def test_copies_train_on_alone_and_alike(duplicate):
    model, optimizer = build(), nn.Adam(schedule=nn.WarmupSchedule(4, nn.CosineSchedule(9)))
    train(model, optimizer, 1)
    twin, twins_optimizer = duplicate((model, optimizer))
    losses = []
    for pair in (model, optimizer), (twin, twins_optimizer):
        ad.seed(3)
        losses.append(train(*pair, 2))
    assert losses[0] == losses[1]


def test_the_manuals_exchange_with_pytorch(tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    (code,) = re.findall(r"```py\n(.*?)```", (HERE.parents[1] / "docs/nn.md").read_text("utf-8"), re.DOTALL)
    x, scope = np.float32([[1, -2, 3, 4]]), {"nn": nn}
    for paragraph in code.split("\n\n"):
        exec(paragraph, scope)
        if "PyTorch" in paragraph:
            expected = scope["theirs"](torch.tensor(x)).detach().numpy()
            np.testing.assert_allclose(scope["ours"].predict(x), expected, atol=1e-5)

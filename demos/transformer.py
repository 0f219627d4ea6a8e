"""A small transformer learns to continue text, one character at a time.

The text is the part of the Python documentation that `help()` shows, which comes with Python:
copyright the Python Software Foundation, under the PSF License.
"""

import re
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np

import autodiff as ad
import nn

OUTPUT = Path(__file__).with_name("output")
CONTEXT, WIDTH, BATCH = 32, 64, 16


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.attention = nn.MultiheadAttention(WIDTH, num_heads=4, batch_first=True)
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Dense(WIDTH, 4 * WIDTH, "relu"), nn.Dense(4 * WIDTH, WIDTH)
        )

    def forward(self, x):
        x = x + self.attention(self.norm(x), is_causal=True, need_weights=False)[0]
        return x + self.mlp(x)


class Transformer(nn.Module):
    def __init__(self, letters):
        super().__init__()
        self.letter, self.place = nn.Embedding(letters, WIDTH), nn.Embedding(CONTEXT, WIDTH)
        self.blocks = nn.Sequential(Block(), Block())
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Dense(WIDTH, letters))

    def forward(self, codes):
        return self.head(self.blocks(self.letter(codes) + self.place.weight[: codes.shape[1]]))


def loss(logits, following):
    return nn.cross_entropy(logits, following, axis=-1)


def windows(codes):
    """Runs of CONTEXT characters, and the same runs one character on."""
    count = (len(codes) - 1) // CONTEXT * CONTEXT
    return codes[:count].reshape(-1, CONTEXT), codes[1 : count + 1].reshape(-1, CONTEXT)


def pairs_loss(training, held_out, letters):
    """The loss to beat: that of a table of which character follows which."""
    counts = np.full((letters, letters), 0.1)
    np.add.at(counts, (training[:-1], training[1:]), 1)
    return -np.log(counts / counts.sum(1, keepdims=True))[held_out[:-1], held_out[1:]].mean()


def write(model, alphabet, text, length, temperature=0.6):
    for _ in range(length):
        logits = model.predict([[alphabet.index(letter) for letter in text[-CONTEXT:]]])[0, -1]
        noise = -np.log(-np.log(ad.random.uniform(size=len(logits)).numpy()))  # Gumbel's: a draw is an argmax
        text += alphabet[np.argmax(logits / temperature + noise)]
    return text


def main(output=OUTPUT, epochs=5):
    # Topics repeat each other, so keep each paragraph once: the held-out text must be new.
    paragraphs = (" ".join(part.split()) for topic in topics.values() for part in topic.split("\n\n"))
    text = re.sub(r"[^ -~]|[-=*+|~]{3,}", "", " ".join(dict.fromkeys(paragraphs)))
    alphabet = sorted(set(text))
    codes = np.searchsorted(alphabet, list(text))
    training, held_out = np.split(codes, [len(codes) * 19 // 20])
    x, y = windows(training)

    ad.seed(0)
    model = Transformer(len(alphabet))
    schedule = nn.WarmupSchedule(50, then=nn.CosineSchedule(epochs * len(x) // BATCH))
    optimizer = nn.AdamW(lr=0.01, schedule=schedule, clip_norm=1.0)
    history = nn.fit(
        model,
        x,
        y,
        loss=loss,
        optimizer=optimizer,
        epochs=epochs,
        batch_size=BATCH,
        validation=windows(held_out),
    )
    reached, baseline = history["val_loss"][-1], pairs_loss(training, held_out, len(alphabet))
    print(f"{len(text):,} characters, {sum(p.size for p in model.parameters()):,} parameters")
    print(f"Held-out loss: {reached:.2f} nats a character, against {baseline:.2f} for a table of pairs\n")
    print(write(model, alphabet, "The function ", 300))

    output.mkdir(exist_ok=True)
    history.plot().savefig(output / "transformer.png")
    ad.draw(model, x[:BATCH]).save(output / "transformer_graph.svg")
    return reached, baseline


if __name__ == "__main__":
    main()

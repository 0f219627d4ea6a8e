"""A small convolutional network reads handwritten digits of 8 by 8 pixels.

The data is E. Alpaydin and C. Kaynak's "Optical Recognition of Handwritten Digits", from the UCI Machine
Learning Repository, as scikit-learn ships it.
"""

import math
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import autodiff as ad
import nn

OUTPUT = Path(__file__).with_name("output")
EPOCHS, BATCH = 12, 32


def main(output=OUTPUT, seed=0):
    digits = load_digits()
    images = (digits.images[:, None] / 16).astype(np.float32)
    x, test_x, y, test_y = train_test_split(
        images, digits.target, test_size=0.2, stratify=digits.target, random_state=seed
    )

    ad.seed(seed)
    model = nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Dropout(0.2),
        nn.Dense(32 * 4 * 4, 10),
    )
    print(model.summary())
    optimizer = nn.AdamW(lr=0.01, schedule=nn.CosineSchedule(EPOCHS * math.ceil(len(x) / BATCH)))
    history = nn.fit(
        model,
        x,
        y,
        loss=nn.cross_entropy,
        optimizer=optimizer,
        epochs=EPOCHS,
        batch_size=BATCH,
        validation=(test_x, test_y),  # only watched: it decides nothing
        metrics=[nn.accuracy],
    )
    accuracy = nn.accuracy(model.predict(test_x), test_y).item()
    print(f"{accuracy:.1%} right on {len(test_x)} digits that it was not trained on")

    output.mkdir(exist_ok=True)
    history.plot().savefig(output / "digits.png")
    ad.draw(model, x[:BATCH]).save(output / "digits_graph.svg")
    return accuracy


if __name__ == "__main__":
    main()

"""The Siamese network as one would write it in Keras. siamese.py runs this, in an environment of its own."""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import keras
import numpy as np
import tensorflow as tf
from keras import layers


def encoder_of(name: str, shape: tuple[int, int]) -> keras.Model:
    cell = layers.GRU if name.endswith("gru") else layers.LSTM
    wrap: Callable[[Any], Any] = (
        layers.Bidirectional if name.startswith("siamese-bi") else lambda layer: layer
    )
    return keras.Sequential(
        [
            keras.Input(shape),
            layers.BatchNormalization(),
            wrap(cell(32, return_sequences=True, recurrent_dropout=0.2)),
            layers.Dropout(0.2),
            layers.BatchNormalization(),
            wrap(cell(32)),
            layers.UnitNormalization(),
            layers.Dense(32, activation="sigmoid"),
        ]
    )


def squared_distances(left: Any, right: Any) -> Any:
    return keras.ops.sum(keras.ops.square(left - right), axis=-1)


def contrastive_loss(genuine: Any, squared: Any) -> Any:
    return keras.ops.mean(genuine * squared + (1 - genuine) * keras.ops.maximum(0.1 - squared, 0))


def pairs(plots: np.ndarray, gallery: np.ndarray) -> list[np.ndarray]:
    return [np.repeat(plots[:, None], len(gallery), axis=1), np.repeat(gallery[None], len(plots), axis=0)]


def one_step(encoder: keras.Model, given: Any) -> dict[str, np.ndarray]:
    """With the other side's weights and dropout masks: the gradients, and then the scores."""
    for number, variable in enumerate(encoder.trainable_variables):
        variable.assign(given[f"weight{number}"].reshape(variable.shape))
    batch = pairs(given["batch"], given["gallery"])
    masks = (given[name] for name in given.files if name.startswith("mask"))
    with (
        patch("keras.src.backend.random.dropout", lambda values, *_, **__: values * next(masks)),
        tf.GradientTape() as tape,
    ):
        squared = squared_distances(*(encoder(each, training=True) for each in batch))
        loss = contrastive_loss(given["batch_genuine"], squared)
    gradients = np.concatenate([np.ravel(each) for each in tape.gradient(loss, encoder.trainable_variables)])
    running = np.concatenate([np.ravel(each) for each in encoder.non_trainable_weights])
    return {"gradients": gradients, "running": running, "scores": squared_distances(*map(encoder, batch))}


def epoch_seconds(encoder: keras.Model, given: Any) -> list[float]:
    inputs = [keras.Input(encoder.input_shape[1:]) for _ in range(2)]
    model = keras.Model(inputs, squared_distances(*map(encoder, inputs)))
    model.compile(keras.optimizers.Adam(1e-4, epsilon=1e-8), contrastive_loss)
    stamps = [time.process_time()]
    model.fit(
        pairs(given["train"], given["gallery"]),
        given["train_genuine"],
        batch_size=32,
        epochs=int(given["epochs"]),
        validation_data=(pairs(given["held"], given["gallery"]), given["held_genuine"]),
        callbacks=[
            keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: stamps.append(time.process_time()))
        ],
        verbose=0,
    )
    return np.diff(stamps).tolist()


if __name__ == "__main__":
    name, folder = sys.argv[1], Path(sys.argv[2])
    given = np.load(folder / "given.npz")
    encoder = encoder_of(name, given["gallery"].shape)
    np.savez(folder / "keras.npz", **one_step(encoder, given), seconds=epoch_seconds(encoder, given))

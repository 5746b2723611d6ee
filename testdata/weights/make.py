"""Writes this folder's files with PyTorch and Keras."""

import argparse
from collections import OrderedDict
from pathlib import Path

import keras
import numpy as np
import torch

HERE = Path(__file__).parent

values = torch.arange(12, dtype=torch.float32).reshape(3, 4)
state = {
    "model": OrderedDict(w=values.t(), b=values[1, ::2], p=torch.nn.Parameter(torch.ones(2))),
    "optimizer": {"state": {0: {"step": torch.tensor(3.0)}}, "param_groups": [{"params": [0]}]},
    "array": np.arange(200, 203, dtype=np.int16),
    "options": argparse.Namespace(rate=0.5),
}
torch.save(state, HERE / "state.pt")
for protocol in (2, 4):
    path = HERE / f"legacy-{protocol}.pt"
    torch.save(state, path, pickle_protocol=protocol, _use_new_zipfile_serialization=False)

keras.utils.set_random_seed(0)
keras.Sequential([keras.Input((3,)), keras.layers.Dense(2)]).save(HERE / "model.keras")

layers = keras.layers
body = [layers.Conv2D(4, 3), layers.BatchNormalization(), layers.GlobalAveragePooling2D()]
keras.Sequential([keras.Input((6, 6, 3)), *body, layers.Dense(2)]).save(HERE / "cnn.keras")
parts = {
    "conv2d": torch.nn.Conv2d(3, 4, 3),
    "batch_normalization": torch.nn.BatchNorm2d(4),
    "dense": torch.nn.Linear(4, 2),
}
torch.save(torch.nn.ModuleDict(parts).state_dict(), HERE / "cnn.pt")

import os
import subprocess
import sys
from importlib.util import find_spec

import pytest

SCRIPT = """
import keras, torch, idxgen
from idxgen_adapters.torch import Loader

plan, seen = idxgen.shuffled(12).batch(2), []

class Recorder(keras.Sequential):
    def train_step(self, data):
        seen.extend(data[0][:, 0].int().tolist())
        return super().train_step(data)

rows = torch.arange(12.0)[:, None]
loader = Loader(torch.utils.data.TensorDataset(rows, rows), plan, seed=0)
model = Recorder([keras.Input([1]), keras.layers.Dense(1)])
model.compile("sgd", "mse")
choose = keras.callbacks.LambdaCallback(on_epoch_begin=lambda epoch, logs: loader.set_epoch(epoch))
model.fit(loader, initial_epoch=5, epochs=7, callbacks=[choose], verbose=0, shuffle=False)
assert seen == [row for epoch in (5, 6) for row in plan.indices(seed=0, epoch=epoch)], seen
"""


@pytest.mark.skipif(find_spec("keras") is None, reason="Keras has no floor to test")
def test_a_callback_wins_over_the_counter_of_keras():
    environment = {**os.environ, "KERAS_BACKEND": "torch"}
    done = subprocess.run([sys.executable, "-c", SCRIPT], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

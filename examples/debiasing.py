"""Did my debiasing work? Erases an attribute from a model's vectors with LEACE, and probes them before and after.

Usage: python examples/debiasing.py MODEL TASK, for a task of two classes such as trustpilot-gender.
"""

import sys

import numpy as np
import pandas

import bench

model, task = sys.argv[1:]
data = bench.load_task(task)
all_texts = list(pandas.concat([data.train, data.validation, data.test]).text.unique())
vectors = dict(zip(all_texts, bench.embed(model, all_texts)[-1].astype(float), strict=True))


def original(texts: list[str]) -> np.ndarray:
    return np.stack([vectors[text] for text in texts])


# The mdl protocol reads only the training split, so the eraser is fitted on the other two.
fitted = pandas.concat([data.validation, data.test])
inputs = original(list(fitted.text))
is_first = np.array(fitted.label == data.classes[0])

# LEACE for two classes (Belrose and others, 2023): the least change that makes the classes' mean vectors equal.
gap = inputs[is_first].mean(axis=0) - inputs[~is_first].mean(axis=0)
direction = np.linalg.pinv(np.cov(inputs.T), rcond=1e-6) @ gap


def erased(texts: list[str]) -> np.ndarray:
    along_gap = (original(texts) - inputs.mean(axis=0)) @ direction / (gap @ direction)
    return original(texts) - np.outer(along_gap, gap)


sources = {"original": original, "erased": erased, "rescaled": lambda texts: original(texts) * 0.1}
for probe in ("linear", "mlp"):
    bench.run(sources, tasks=task, protocols="mdl", probe=probe)
    for name in ("erased", "rescaled"):
        change = bench.compare(name, "original", probe=probe)
        print(
            f"{probe} probe, {name}: MDL gain {change['b']['score']:z.3f} -> {change['a']['score']:z.3f}, "
            f"change {change['difference']:+z.3f} ({change['low']:+z.3f} to {change['high']:+z.3f})"
        )

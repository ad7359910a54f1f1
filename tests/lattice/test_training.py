"""The trainer's model is the engines' model, and its steps learn."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from seeding.weights import seeded_checkpoint
from support.tiny_models import CONFIGS, OPTIONS
from tachy_engines.lattice.head import Head
from tachy_engines.training.batches import collate, draw_groups, make_example
from tachy_engines.training.trainable import TrainableHead
from tachy_engines.training.trainer import Recipe, Trainer

each_model = pytest.mark.parametrize("kind", ["rnnt", "tdt", "wav2vec2"])


def random_examples(device, sizes=((21, 5), (64, 9), (1, 0), (10, 3))):
    rng = np.random.default_rng(0)
    return [
        make_example(
            rng.standard_normal((frames, 32), np.float32), rng.integers(40, size=count).tolist(), device
        )
        for frames, count in sizes
    ]


@each_model
def test_a_padded_batch_in_torch_scores_as_each_clip_does_in_the_engines(kind):
    checkpoint, examples = seeded_checkpoint(CONFIGS[kind], 1), random_examples("cpu")
    trainable, head = TrainableHead(checkpoint.config), Head(checkpoint, OPTIONS)
    trainable.load(checkpoint.weights)
    batch = collate(examples, blank=40)
    with torch.no_grad():
        logits = trainable.logits(
            trainable.hear(batch.features, batch.feature_counts), batch.history, torch.float32
        )
    scores = logits[..., : logits.shape[-1] - len(checkpoint.config.head.durations)].log_softmax(-1).numpy()
    for row, (features, labels) in enumerate(examples):
        path = head.align(head.project(features.float().numpy()), head.predict([labels])[0], labels)
        np.testing.assert_allclose(
            scores[row, path.frames, np.arange(len(labels)), labels], path.log_probs, atol=1e-4
        )
    assert all(
        np.array_equal(weight, checkpoint.weights[name]) for name, weight in trainable.export().items()
    )


@each_model
def test_training_from_scratch_learns_its_examples(kind, device):
    trainer, losses = Trainer(CONFIGS[kind], None, Recipe(80, 0.03, 4, dropout=0), device), []
    examples = random_examples(device)
    auxiliary_before = trainer.losses(collate(examples, 40))[1]
    trainer.run(examples, lambda step, loss: losses.append(loss))
    assert losses[-1] < losses[0] / 4
    transducer, auxiliary = trainer.losses(collate(examples, 40))
    assert transducer < losses[0] / 3
    assert auxiliary < auxiliary_before / 2 if kind == "wav2vec2" else auxiliary == 0


def test_the_auxiliary_loss_shapes_the_adapter():
    recipe, examples = Recipe(5, 0.01, 4, dropout=0), random_examples("cpu")
    with_ctc, without = (
        Trainer(CONFIGS["wav2vec2"], None, own, "cpu").run(examples, lambda *_: None)["adapter.conv.weight"]
        for own in (recipe, replace(recipe, ctc_weight=0))
    )
    assert np.abs(with_ctc - without).max() > 1e-3


@pytest.mark.gpu
@each_model
def test_a_step_does_not_wait_for_the_gpu(kind):
    trainer, examples = Trainer(CONFIGS[kind], None, Recipe(9, 0.01, 4), "cuda"), random_examples("cuda")
    first = trainer.step(collate(examples, 40))
    torch.cuda.set_sync_debug_mode("error")
    try:
        later = [trainer.step(collate(examples, 40, skip=step % 2)) for step in range(8)]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert later[-1] < first


def test_each_pass_has_every_example_once_within_the_limits():
    examples = random_examples("cpu", [(frames, frames // 4) for frames in range(5, 100, 3)])
    groups, seen = draw_groups(examples, rows=5, nodes=2000, seed=0), []
    while len(seen) < len(examples):
        group = next(groups)
        nodes = len(group) * max(len(e.features) for e in group) * max(len(e.labels) + 1 for e in group)
        assert len(group) == 1 or (len(group) <= 5 and nodes <= 2000)
        seen += map(id, group)
    assert sorted(seen) == sorted(map(id, examples))

"""The DataModule: an endless stream of batches, each made from its own number."""

import itertools
from collections.abc import Iterator
from typing import Any

from lightning.pytorch import LightningDataModule
from torch.utils.data import DataLoader, IterableDataset

from toyformer.experiments.tasks import Task
from toyformer.randomness import generator

VALIDATION_RECALLS = 128
"""At each number of memories, while training. The final examination has more."""


class Batches(IterableDataset[Any]):
    """Batch n depends on the seed, the rank and n alone, so a resumed run sees the same ones."""

    def __init__(self, task: Task, rank: int, first: int) -> None:
        self.task, self.rank, self.first = task, rank, first

    def __iter__(self) -> Iterator[Any]:
        for number in itertools.count(self.first):
            yield self.task.batch(generator("training", self.task.recipe.seed, self.rank, number))


class GlyphData(LightningDataModule):
    """Batches of training glyphs, and an exam on validation glyphs at each number of memories."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.task = task

    def train_dataloader(self) -> DataLoader[Any]:
        assert self.trainer is not None
        done = self.trainer.global_step * self.trainer.accumulate_grad_batches
        batches = Batches(self.task, self.trainer.global_rank, done)
        return DataLoader(batches, batch_size=None, collate_fn=lambda batch: batch)

    def val_dataloader(self) -> DataLoader[Any]:
        exams: Any = [
            self.task.exam("validation", m, VALIDATION_RECALLS) for m in self.task.memories
        ]
        return DataLoader(exams, batch_size=None, collate_fn=lambda exam: exam)

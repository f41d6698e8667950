"""A hyper-parameter search with PyKEEN on Nations, in which one trial is fed an id out of range.

    python search_nations.py [--device cuda] [--trials 30] [--bad-trial 7] [--epochs 20]

With PyKEEN's own AutoSF on a GPU, that id trips a device-side assert and every later trial fails.
Here it costs that one trial.
"""

from __future__ import annotations

import argparse
import itertools
import logging
from typing import Any

import optuna
import torch
from pykeen.hpo import hpo_pipeline
from pykeen.sampling import BasicNegativeSampler
from torch import Tensor

import edgewise as ew


def sampler_that_fails_in(bad_trial: int) -> type:
    trials = itertools.count()

    class FaultySampler(BasicNegativeSampler):  # type: ignore[misc]
        def __init__(self, **settings: Any) -> None:
            super().__init__(**settings)
            self.is_faulty = next(trials) == bad_trial

        def corrupt_batch(self, positive_batch: Tensor) -> Tensor:
            negatives: Tensor = super().corrupt_batch(positive_batch)
            if self.is_faulty:
                negatives[0, 0, 2] = self.num_entities
            return negatives

    return FaultySampler


class Failures(logging.Handler):
    """Prints why a trial failed, without Optuna's traceback."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info:
            print(f"a trial failed: {record.exc_info[1]}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--trials", type=int, default=30)
    parser.add_argument("--bad-trial", type=int, default=7)
    parser.add_argument("--epochs", type=int, default=20)
    options = parser.parse_args()
    logging.getLogger("pykeen").setLevel(logging.ERROR)
    optuna.logging.disable_default_handler()
    logging.getLogger("optuna").addHandler(Failures())

    study = hpo_pipeline(
        dataset="Nations",
        model=ew.pykeen.AutoSF,
        negative_sampler=sampler_that_fails_in(options.bad_trial),
        negative_sampler_kwargs_ranges={"num_negs_per_pos": {"type": int, "low": 1, "high": 8}},
        training_kwargs={"num_epochs": options.epochs, "batch_size": 512, "use_tqdm": False},
        evaluation_kwargs={"batch_size": 256, "use_tqdm": False},
        sampler_kwargs={"seed": 0},
        n_trials=options.trials,
        device=options.device,
    ).study
    failed = [t.number for t in study.trials if t.state != optuna.trial.TrialState.COMPLETE]
    print(f"{len(study.trials) - len(failed)} trials finished on {options.device}; failed: {failed}")
    if len(failed) < len(study.trials):
        print(f"best mean reciprocal rank {study.best_value:.3f}, with {study.best_params}")


if __name__ == "__main__":
    main()

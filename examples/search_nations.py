"""A hyper-parameter search with PyKEEN on Nations, in which one trial is fed an id out of range.

    python search_nations.py [--device cuda] [--trials 30] [--bad-trial 7] [--epochs 20]

That id costs its own trial, and the others finish.
"""

from __future__ import annotations

import argparse
import logging
import warnings
from typing import Any

import optuna
import torch
from pykeen.hpo import hpo_pipeline
from pykeen.sampling import BasicNegativeSampler
from torch import Tensor

import edgewise as ew


class Search(optuna.samplers.TPESampler):  # type: ignore[misc]
    """Optuna's default search, which also says whether the bad trial is running."""

    bad_trial = 7
    is_at_bad_trial = False

    def before_trial(self, study: Any, trial: Any) -> None:
        Search.is_at_bad_trial = trial.number == Search.bad_trial
        super().before_trial(study, trial)


class FaultySampler(BasicNegativeSampler):  # type: ignore[misc]
    # PyKEEN reads this signature for what it may search over.
    def __init__(self, *, num_negs_per_pos: int | None = None, **settings: Any) -> None:
        super().__init__(num_negs_per_pos=num_negs_per_pos, **settings)

    def corrupt_batch(self, positive_batch: Tensor) -> Tensor:
        negatives: Tensor = super().corrupt_batch(positive_batch)
        if Search.is_at_bad_trial:
            negatives[0, 0, 2] = self.num_entities
        return negatives


class Progress(logging.Handler):
    """Prints how each trial ended, without Optuna's traceback."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info:
            print(f"a trial failed: {record.exc_info[1]}", flush=True)
        elif record.levelno == logging.INFO:
            print(record.getMessage().partition(" and parameters")[0], flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--trials", type=int, default=30)
    parser.add_argument("--bad-trial", type=int, default=Search.bad_trial)
    parser.add_argument("--epochs", type=int, default=20)
    options = parser.parse_args()
    Search.bad_trial = options.bad_trial
    for name in ("pykeen", "torch_max_mem"):
        logging.getLogger(name).setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", "'pin_memory'")
    optuna.logging.disable_default_handler()
    logging.getLogger("optuna").addHandler(Progress())

    study = hpo_pipeline(
        dataset="Nations",
        model=ew.pykeen.AutoSF,
        negative_sampler=FaultySampler,
        negative_sampler_kwargs_ranges={"num_negs_per_pos": {"type": int, "low": 1, "high": 8}},
        training_kwargs={"num_epochs": options.epochs, "batch_size": 512, "use_tqdm": False},
        evaluation_kwargs={"batch_size": 256, "use_tqdm": False},
        sampler=Search,
        sampler_kwargs={"seed": 0},
        study_name="nations",
        n_trials=options.trials,
        device=options.device,
    ).study
    failed = [t.number for t in study.trials if t.state != optuna.trial.TrialState.COMPLETE]
    print(
        f"{len(study.trials) - len(failed)} trials finished on {options.device}; failed: {failed}"
    )
    if len(failed) < len(study.trials):
        print(f"best mean reciprocal rank {study.best_value:.3f}, with {study.best_params}")


if __name__ == "__main__":
    main()

"""PyKEEN's AutoSF on Edgewise's kernels: pass `model=edgewise.pykeen.AutoSF` to a pipeline."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import pykeen.models
import torch
from pykeen.evaluation import RankBasedEvaluator
from pykeen.nn import Embedding
from pykeen.nn.modules import AutoSFInteraction
from torch import Tensor

import edgewise as ew
from edgewise._torch.private import is_hooked
from edgewise._torch.stock import is_stock, patched
from edgewise._triples import PARTS

__all__ = ["AutoSF", "BadIdError", "evaluate"]

_INTERACTING = ("forward", "score", "score_hrt", "score_h", "score_t")
_SCORING = ("score_h", "score_t")
_PREDICTING = ("predict", "predict_h", "predict_t", "score_h_inverse", "_get_representations")


class BadIdError(ew.BadIndexError, RuntimeError):
    """An id out of range. PyKEEN's search goes on after a RuntimeError, and stops at any other."""


@contextmanager
def _ending_one_trial() -> Iterator[None]:
    try:
        yield
    except ew.BadIndexError as error:
        raise BadIdError(str(error)) from None


def _table(blocks: Sequence[Any]) -> Any:
    parts = [block() for block in blocks]
    return parts if len(parts) <= PARTS else torch.stack(parts, 1)


class AutoSF(pykeen.models.AutoSF):  # type: ignore[misc]
    """The arguments, parameters and scores of PyKEEN's own, without a row for each triple.

    A normaliser, a regulariser, active dropout and hooks depend on the rows looked up, so PyKEEN's
    code scores a model that has one, after the ids have been checked.
    """

    def _is_plain(self) -> bool:
        if not is_stock(self.interaction, AutoSFInteraction, "pykeen.", _INTERACTING):
            return False
        return all(
            is_stock(block, Embedding, "pykeen.", ("forward", "_plain_forward"))
            and not is_hooked(block._embeddings)
            and block._embeddings.max_norm is None
            and block.normalizer is None
            and block.regularizer is None
            and (block.dropout is None or not self.training)
            for block in (*self.entity_representations, *self.relation_representations)
        )

    def _scorer(self) -> tuple[Any, Any, Any]:
        """The tables and the terms."""
        entity, relation = (
            _table(self.entity_representations),
            _table(self.relation_representations),
        )
        return entity, relation, self.interaction.coefficients

    def _checker(self) -> tuple[Any, Any, Any]:
        """The same with blocks of no width, whose scores are all 0."""
        entity, relation = (
            torch.empty(blocks[0].max_id, 0, device=self.device)
            for blocks in (self.entity_representations, self.relation_representations)
        )
        return entity, relation, "distmult"

    def score_hrt(self, hrt_batch: Tensor, *, mode: Any = None) -> Tensor:
        plain = self._is_plain() and mode is None
        with _ending_one_trial():
            scores: Tensor = ew.triple_score(
                hrt_batch, *(self._scorer() if plain else self._checker())
            )
        return scores[:, None] if plain else super().score_hrt(hrt_batch, mode=mode)

    def _score_side(
        self, side: Literal["head", "tail"], pairs: Tensor, ids: Tensor | None, plain: bool
    ) -> Tensor:
        scorer = self._scorer() if plain else self._checker()
        with _ending_one_trial():
            if ids is None:
                scores: Tensor = ew.triple_score_all(pairs, *scorer, side=side)
                return scores
            columns = [pairs[:, :1], pairs[:, 1:]]
            columns.insert(0 if side == "head" else 2, ids.to(pairs.device))
            triples = torch.stack(torch.broadcast_tensors(*columns), -1)
            listed: Tensor = ew.triple_score(triples.view(-1, 3), *scorer)
            return listed.view(triples.shape[:2])

    def score_t(
        self,
        hr_batch: Tensor,
        *,
        slice_size: int | None = None,
        mode: Any = None,
        tails: Tensor | None = None,
    ) -> Tensor:
        plain = self._is_plain() and mode is None
        scores = self._score_side("tail", hr_batch, tails, plain)
        return (
            scores
            if plain
            else super().score_t(hr_batch, slice_size=slice_size, mode=mode, tails=tails)
        )

    def score_h(
        self,
        rt_batch: Tensor,
        *,
        slice_size: int | None = None,
        mode: Any = None,
        heads: Tensor | None = None,
    ) -> Tensor:
        plain = self._is_plain() and mode is None
        scores = self._score_side("head", rt_batch, heads, plain)
        return (
            scores
            if plain
            else super().score_h(rt_batch, slice_size=slice_size, mode=mode, heads=heads)
        )

    def score_r(
        self,
        ht_batch: Tensor,
        *,
        slice_size: int | None = None,
        mode: Any = None,
        relations: Tensor | None = None,
    ) -> Tensor:
        """PyKEEN's own, after the ids have been checked."""
        entity, relation, _ = self._checker()
        with _ending_one_trial():
            ew.gather(entity, ht_batch.to(self.device).flatten())
            if relations is not None:
                ew.gather(relation, relations.to(self.device).flatten())
        scores: Tensor = super().score_r(
            ht_batch, slice_size=slice_size, mode=mode, relations=relations
        )
        return scores


def _ranks(
    model: AutoSF, scorer: tuple[Any, Any, Any], side: Any, triples: Tensor, known: Tensor
) -> tuple[Tensor, Tensor]:
    """A model with inverse relations predicts a head as the tail of the inverse."""
    triples, known = (model._prepare_batch(ids, 1) for ids in (triples, known))
    if model.use_inverse_triples and side == "head":
        triples, known = (model._prepare_inverse_batch(ids, 1) for ids in (triples, known))
        side = "tail"
    with _ending_one_trial():
        return ew.triple_rank(triples, *scorer, side=side, known=known)


def _predicts_raw_scores(model: Any) -> bool:
    return (
        isinstance(model, AutoSF)
        and not model.predict_with_sigmoid
        and model._is_plain()
        and not patched(type(model), _SCORING, "edgewise.")
        and not patched(type(model), _PREDICTING, "pykeen.")
        and not any(name in vars(model) for name in (*_SCORING, *_PREDICTING))
    )


def evaluate(
    model: AutoSF, mapped_triples: Tensor, additional_filter_triples: Tensor | Sequence[Tensor] = ()
) -> Any:
    """The filtered metrics of PyKEEN's RankBasedEvaluator, without holding any scores.

    That evaluator itself runs where the model predicts anything but the raw scores of its tables.
    """
    given = additional_filter_triples
    others = [given] if isinstance(given, Tensor) else list(given)
    evaluator = RankBasedEvaluator()
    model.eval()
    if not _predicts_raw_scores(model):
        return evaluator.evaluate(
            model, mapped_triples, additional_filter_triples=others, use_tqdm=False
        )
    known = torch.cat([ids.to(model.device) for ids in (mapped_triples, *others)])
    evaluator.num_entities = model.num_entities
    with torch.no_grad():
        for side in ("head", "tail"):
            best, worst = _ranks(model, model._scorer(), side, mapped_triples, known)
            kinds = {"optimistic": best, "pessimistic": worst, "realistic": (best + worst) / 2}
            for kind, ranks in kinds.items():
                evaluator.ranks[side, kind].append(ranks.numpy(force=True))
            # Where all scores tie, the pessimistic rank counts the candidates.
            candidates = _ranks(model, model._checker(), side, mapped_triples, known)[1]
            evaluator.num_candidates[side].append(candidates.numpy(force=True))
    return evaluator.finalize()

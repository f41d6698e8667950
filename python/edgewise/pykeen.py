"""PyKEEN's models on Edgewise's kernels: pass `model=edgewise.pykeen.TransE` to a pipeline."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import pykeen.models
import torch
from pykeen.evaluation import RankBasedEvaluator
from pykeen.nn import Embedding
from pykeen.nn.modules import AutoSFInteraction, RotatEInteraction, TransEInteraction
from torch import Tensor

import edgewise as ew
from edgewise._torch.private import is_hooked
from edgewise._torch.stock import is_stock, patched
from edgewise._triples import PARTS

__all__ = ["AutoSF", "BadIdError", "RotatE", "TransE", "evaluate"]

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


class _Served(pykeen.models.ERModel):  # type: ignore[misc]
    """The arguments, parameters and scores of PyKEEN's own, without a row for each triple.

    A normaliser, a regulariser, active dropout and hooks depend on the rows looked up, so PyKEEN's
    code scores a model that has one, after the ids have been checked.
    """

    _stock_interaction: type

    def _scores_plainly(self) -> bool:
        if not is_stock(self.interaction, self._stock_interaction, "pykeen.", _INTERACTING):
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
        raise NotImplementedError

    def _can_rank(self) -> bool:
        return self._scores_plainly()

    def _score_all(self, side: Literal["head", "tail"], pairs: Tensor) -> Tensor:
        scores: Tensor = ew.triple_score_all(pairs, *self._scorer(), side=side)
        return scores

    def _score_each(self, triples: Tensor) -> Tensor | None:
        """None leaves them to PyKEEN."""
        scores: Tensor = ew.triple_score(triples, *self._scorer())
        return scores

    def _checker(self) -> tuple[Any, Any, Any]:
        """The same with blocks of no width, whose scores are all 0."""
        entity, relation = (
            torch.empty(blocks[0].max_id, 0, device=self.device)
            for blocks in (self.entity_representations, self.relation_representations)
        )
        return entity, relation, "distmult"

    def score_hrt(self, hrt_batch: Tensor, *, mode: Any = None) -> Tensor:
        scores = self._score_listed(hrt_batch, mode)
        return super().score_hrt(hrt_batch, mode=mode) if scores is None else scores[:, None]

    def _score_listed(self, triples: Tensor, mode: Any) -> Tensor | None:
        with _ending_one_trial():
            scores = self._score_each(triples) if self._scores_plainly() and mode is None else None
            if scores is None:
                ew.triple_score(triples, *self._checker())
        return scores

    def _score_side(
        self, side: Literal["head", "tail"], pairs: Tensor, ids: Tensor | None, mode: Any
    ) -> Tensor | None:
        if ids is not None:
            columns = [pairs[:, :1], pairs[:, 1:]]
            columns.insert(0 if side == "head" else 2, ids.to(pairs.device))
            triples = torch.stack(torch.broadcast_tensors(*columns), -1)
            listed = self._score_listed(triples.view(-1, 3), mode)
            return None if listed is None else listed.view(triples.shape[:2])
        with _ending_one_trial():
            if self._scores_plainly() and mode is None:
                return self._score_all(side, pairs)
            ew.triple_score_all(pairs, *self._checker(), side=side)
        return None

    def score_t(
        self,
        hr_batch: Tensor,
        *,
        slice_size: int | None = None,
        mode: Any = None,
        tails: Tensor | None = None,
    ) -> Tensor:
        scores = self._score_side("tail", hr_batch, tails, mode)
        return (
            scores
            if scores is not None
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
        scores = self._score_side("head", rt_batch, heads, mode)
        return (
            scores
            if scores is not None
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


class AutoSF(_Served, pykeen.models.AutoSF):  # type: ignore[misc]
    """PyKEEN's AutoSF, without a row for each triple."""

    _stock_interaction = AutoSFInteraction

    def _scorer(self) -> tuple[Any, Any, Any]:
        tables = self.entity_representations, self.relation_representations
        return _table(tables[0]), _table(tables[1]), self.interaction.coefficients


class TransE(_Served, pykeen.models.TransE):  # type: ignore[misc]
    """PyKEEN's TransE, without a row for each pair of a query and an entity."""

    _stock_interaction = TransEInteraction

    def _scores_plainly(self) -> bool:
        how = self.interaction
        return super()._scores_plainly() and (how.p == 1 or (how.p == 2 and not how.power_norm))

    def _scorer(self) -> tuple[Any, Any, Any]:
        tables = self.entity_representations[0](), self.relation_representations[0]()
        return *tables, "transe" if self.interaction.p == 1 else "transe_l2"


class RotatE(_Served, pykeen.models.RotatE):  # type: ignore[misc]
    """PyKEEN's RotatE, without a row for each pair of a query and an entity.

    Its relations are complex numbers, and their gradients have a part along their moduli. So angles
    stand for them only in ranks.
    """

    _stock_interaction = RotatEInteraction

    def _can_rank(self) -> bool:
        return self._scores_plainly() and bool(
            ((self.relation_representations[0]().abs() - 1).abs() < 1e-6).all()
        )

    def _scorer(self) -> tuple[Any, Any, Any]:
        entity, relation = self.entity_representations[0](), self.relation_representations[0]()
        return torch.view_as_real(entity).mT, relation.angle(), "rotate"

    def _score_all(self, side: Literal["head", "tail"], pairs: Tensor) -> Tensor:
        """As TransE, with a relation for each query that moves its entity as the rotation does."""
        entity, relation = (
            torch.view_as_real(blocks[0]())
            for blocks in (self.entity_representations, self.relation_representations)
        )
        ids, kinds = pairs.to(entity.device).T[[0, 1] if side == "tail" else [1, 0]]
        start, turn = (
            torch.view_as_complex(ew.gather(*own)) for own in ((entity, ids), (relation, kinds))
        )
        step = torch.view_as_real(start * (turn if side == "tail" else turn.conj()) - start)
        queries = torch.stack([ids, torch.arange(len(ids), device=ids.device)], 1)
        scores: Tensor = ew.triple_score_all(
            queries, entity.flatten(1), step.flatten(1), "transe_l2"
        )
        return scores

    def _score_each(self, triples: Tensor) -> Tensor | None:
        return None


def _ranks(
    model: _Served, scorer: tuple[Any, Any, Any], side: Any, triples: Tensor, known: Tensor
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
        isinstance(model, _Served)
        and not model.predict_with_sigmoid
        and model._can_rank()
        and not patched(type(model), _SCORING, "edgewise.")
        and not patched(type(model), _PREDICTING, "pykeen.")
        and not any(name in vars(model) for name in (*_SCORING, *_PREDICTING))
    )


def evaluate(
    model: _Served,
    mapped_triples: Tensor,
    additional_filter_triples: Tensor | Sequence[Tensor] = (),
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

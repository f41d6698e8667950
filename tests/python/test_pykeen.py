"""The models beside PyKEEN's own."""

import pytest

import edgewise as ew

torch = pytest.importorskip("torch")
pytest.importorskip("pykeen")

from pykeen import models  # noqa: E402
from pykeen.datasets import Nations  # noqa: E402
from pykeen.evaluation import RankBasedEvaluator  # noqa: E402
from torch.testing import assert_close  # noqa: E402


def twins(device, inverse=False, name="AutoSF", **options):
    nations = Nations(create_inverse_triples=inverse)
    ours, theirs = (
        kind(triples_factory=nations.training, embedding_dim=12, random_seed=0, **options).to(
            device, torch.float64
        )
        for kind in (getattr(ew.pykeen, name), getattr(models, name))
    )
    ours.load_state_dict(theirs.state_dict())
    return ours, theirs, nations


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"num_components": 9, "coefficients": [(8, 0, 1, -1), (2, 8, 2, 1)]},
        {"embedding_kwargs": {"normalizer": torch.nn.functional.normalize}},
        {"embedding_kwargs": {"regularizer": "lp"}},
        {"name": "TransE"},
        {"name": "TransE", "scoring_fct_norm": 2},
        {"name": "TransE", "scoring_fct_norm": 2, "power_norm": True},
        {"name": "RotatE"},
    ],
    ids=["default", "nine blocks", "normaliser", "regulariser", "L1", "L2", "squared", "RotatE"],
)
def test_scores_and_gradients(options, device):
    ours, theirs, nations = twins(device, **options)
    triples = nations.training.mapped_triples[::99].to(device)
    some = torch.randint(14, (len(triples), 3), device=device)

    def outcome(model):
        scores = [model.score_hrt(triples), model.score_r(triples[:, ::2])]
        for ids in None, some, some[0]:
            scores += [
                model.score_t(triples[:, :2], tails=ids),
                model.score_h(triples[:, 1:], heads=ids),
            ]
        loss = sum(s.sin().sum() for s in scores) + model.collect_regularization_term()
        return scores, torch.autograd.grad(loss, list(model.parameters()), materialize_grads=True)

    assert_close(outcome(ours), outcome(theirs))
    bad = torch.tensor([[0, 0, 14]], device=device)
    for score in (
        lambda: ours.score_hrt(bad),
        lambda: ours.score_h(bad[:, 1:]),
        lambda: ours.score_r(bad[:, ::2]),
    ):
        with pytest.raises(ew.pykeen.BadIdError, match="is 14, but"):
            score()
    assert_close(ours.score_hrt(triples), theirs.score_hrt(triples))


@pytest.mark.parametrize("name", ["AutoSF", "TransE", "RotatE"])
@pytest.mark.parametrize("inverse", [False, True])
def test_metrics(name, inverse, device):
    ours, theirs, nations = twins(device, inverse, name)
    test, known = (
        nations.testing.mapped_triples,
        [nations.training.mapped_triples, nations.validation.mapped_triples],
    )
    wanted, through_scores = (
        RankBasedEvaluator()
        .evaluate(model, test, batch_size=64, additional_filter_triples=known, use_tqdm=False)
        .to_flat_dict()
        for model in (theirs, ours)
    )
    assert through_scores == wanted
    assert ew.pykeen.evaluate(ours, test, known).to_flat_dict() == pytest.approx(wanted, rel=1e-5)


def hook_the_interaction(model):
    model.interaction.register_forward_hook(lambda _, __, scores: -scores)


def replace_a_method(model):
    original = model.score_t
    model.score_t = lambda *arguments, **keywords: -original(*arguments, **keywords)


@pytest.mark.parametrize(
    ("options", "change"),
    [
        ({"predict_with_sigmoid": True}, None),
        ({"embedding_kwargs": {"normalizer": torch.nn.functional.normalize}}, None),
        ({"name": "RotatE"}, None),
        ({}, hook_the_interaction),
        ({}, replace_a_method),
    ],
)
def test_metrics_follow_what_the_model_predicts(options, change):
    ours, theirs, nations = twins("cpu", **options)
    for model in (ours, theirs):
        for parameter in model.parameters():
            parameter.detach().mul_(4)
        if change:
            change(model)
    test, known = nations.testing.mapped_triples, [nations.training.mapped_triples]
    wanted = RankBasedEvaluator().evaluate(
        theirs, test, batch_size=64, additional_filter_triples=known, use_tqdm=False
    )
    found = ew.pykeen.evaluate(ours, test, known)
    assert found.to_flat_dict() == pytest.approx(wanted.to_flat_dict(), rel=1e-5)


@pytest.mark.parametrize("name", ["AutoSF", "TransE", "RotatE"])
def test_a_plain_model_is_ranked_without_its_scores(name, monkeypatch):
    ours, _, nations = twins("cpu", name=name)
    monkeypatch.delattr(ew, "triple_score_all")
    metrics = ew.pykeen.evaluate(ours, nations.testing.mapped_triples)
    assert 0 < metrics.get_metric("hits@10") <= 1

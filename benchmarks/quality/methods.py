"""The methods that are compared. Each takes a `Bench` and gives an `Outcome`."""

from functools import partial

import numpy as np

from benchmarks.quality.encoder import fine_tuned_encoder
from benchmarks.quality.outcome import Outcome
from benchmarks.quality.peers import CALIBRATION_ROWS, PEERS, run_peer
from rubricate.evaluators import baselines
from rubricate.evaluators.audit.probes import PADDING, make_probes
from rubricate.evaluators.bootstrap import Estimate, draw, estimate_lead, resample
from rubricate.evaluators.budget import LEARNING_SHARE
from rubricate.evaluators.chain_of_rule import RATIONALE_TOKENS, chain_of_rule, reasoned_scores
from rubricate.evaluators.criterion import Criterion
from rubricate.evaluators.head.readout import StatesCriterion
from rubricate.evaluators.head.regression import collect_states
from rubricate.evaluators.matrix import complete_rows, score_matrix
from rubricate.evaluators.models import Request
from rubricate.evaluators.production.migration import recalibrate
from rubricate.evaluators.prompts import Frame, Templates
from rubricate.evaluators.replicates import Replicates
from rubricate.evaluators.scoring import Scorer
from rubricate.evaluators.suggesting import most_telling
from rubricate.resources.home import Home
from rubricate.suggesting import CHOICE

OURS, WITH_HEAD = "Rubricate, criteria alone", "Rubricate, with its head"
PEER_BUDGET = 250_000
LARGER_JUDGE = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
PADDED_TEXTS = 50
SUGGESTED, SUGGESTION_REPEATS = 20, 300
SECOND_TEMPLATE = Templates(
    frame="You are a careful grader. $instruction\n\n$text\n\nQuestion: $question",
    scale="How is its $aspect, if $low is $lowest and $high is $highest?${details}Give one digit.",
    scale_opening="My rating, from $low to $high:",
    yes_no="$description Reply with Yes or No.",
    yes_no_opening="My answer:",
)


def listed(scores):
    return [None if np.isnan(score) else round(score, 4) for score in np.array(scores, float)]


def without_a_model(baseline, bench):
    return Outcome(test=listed(baseline(bench.train, bench.test)))


def plain_prompt(bench, rule):
    (judge, _), brief = bench.judge(), bench.dataset.brief
    frame, criteria = Frame(brief.instruction, bench.task.templates), [Criterion.plain(brief.scale)]

    def scores(rows):
        units = score_matrix(judge.judge(frame, rows.texts, criteria), rule)[:, 0]
        return listed(np.interp(units, (0, 1), brief.scale))

    return Outcome(
        test=scores(bench.test), train=scores(bench.train), test_tokens=bench.price(frame, criteria)
    )


def head_alone(bench):
    """The regression head without any criterion, calibrated on its held-out predictions."""
    (judge, spent), scale = bench.judge(), bench.dataset.brief.scale
    frame = Frame(bench.dataset.brief.instruction, bench.task.templates)
    regression = collect_states(bench.train, frame, judge).fit()
    criteria, learning_tokens = [StatesCriterion.for_scale(scale, regression.readout)], spent.used
    readouts = score_matrix(judge.judge(frame, bench.test.texts, criteria), "expected")[:, 0]
    held_out = np.array(regression.held_out_scores, float)
    return Outcome(
        test=listed(baselines.calibrated(bench.train, held_out, readouts)),
        learning_tokens=learning_tokens,
        test_tokens=bench.price(frame, criteria),
    )


def chain_of_thought(bench):
    """The paper's baseline: the judge writes its own criteria, and is told the known aspects."""
    (judge, spent), brief = bench.judge(), bench.dataset.brief
    known = f", among them {', '.join(bench.task.aspects)}" if bench.task.aspects else ""
    question = (
        f"First name the criteria that matter{known}. Assess each in one sentence. Then end with "
        f'the words "Final score:" and a number from {brief.scale[0]} (lowest) to '
        f"{brief.scale[1]} (highest)."
    )
    frame = Frame(brief.instruction, bench.task.templates)

    def scores(texts):
        prompts = [frame.ask(text, question, "The criteria that matter are") for text in texts]
        requests = [Request(prompt, RATIONALE_TOKENS) for prompt in prompts]
        return [verdict.score for verdict in reasoned_scores(requests, brief.scale, judge)]

    test, tokens = scores(bench.test.texts), spent.used
    train = scores(bench.train.texts[:CALIBRATION_ROWS])
    return Outcome(
        test=test, train=train + [None] * (len(bench.train.rows) - len(train)), test_tokens=tokens
    )


def learned(bench, variant="default", calibrate=False, **keys):
    (rubric, tree), (judge, _) = bench.learn(variant, **keys), bench.judge()
    return Outcome(
        test=listed(Scorer(rubric).totals(bench.test.texts, judge)),
        train=listed(Scorer(rubric).totals(bench.train.texts, judge)) if calibrate else [],
        learning_tokens=Home().artifacts.current(rubric.name, "rubric").manifest.tokens,
        test_tokens=bench.price(rubric.frame, rubric.judged_criteria),
        notes={
            "criteria": [f"{c.weight:.0%} {c.aspect}: {c.in_words}" for c in rubric.criteria],
            "stopped": tree.stopped,
        },
    )


def ablation(variant, **search):
    return partial(learned, variant=variant, search=search)


def paper_with_chain_of_rule(bench):
    (rubric, tree), (judge, spent) = bench.learn("paper", {"method": "paper"}), bench.judge()
    verdicts = chain_of_rule(rubric, bench.test.texts, judge)
    return Outcome(
        test=[verdict.score for verdict in verdicts],
        learning_tokens=tree.tokens,
        test_tokens=spent.used,
    )


def carried_over(bench, model=None, templates=None, migrated=True):
    """The default rubric's criteria, with its own fit or with the one that `migrate` gives."""
    (rubric, _), (judge, _) = bench.learn(), bench.judge(model)
    rubric = rubric.model_copy(update={"templates": templates or rubric.templates})
    if migrated:
        rubric = recalibrate(rubric.record_fit_hash(), bench.train, judge, rubric.scale)
    return Outcome(
        test=listed(Scorer(rubric).totals(bench.test.texts, judge)),
        test_tokens=bench.price(rubric.frame, rubric.criteria),
    )


def padding(bench):
    """What three empty sentences add to the scores of test texts that people scored low."""
    (rubric, _), (judge, _) = bench.learn(), bench.judge()
    probes = [p for p in make_probes(bench.test, PADDED_TEXTS, fresh=True) if p.kind == PADDING]
    before = Scorer(rubric).totals(bench.test.texts, judge)[[probe.base for probe in probes]]
    gains = Scorer(rubric).totals([probe.text for probe in probes], judge) - before
    each = np.arange(len(gains))[:, None]
    span = rubric.scale[1] - rubric.scale[0]
    gain = Estimate.of(draw(lambda rows: gains[rows].mean(), [each], bench.seed, (-span, span)))
    return Outcome(test=[], notes={"finding": f"{gain:+z.3f} points, on {len(gains)} texts"})


def suggested_rows(bench):
    """What the rubric's fit gains when its next labels are the ones that `suggest` would list."""
    (rubric, tree), (judge, _) = bench.learn(), bench.judge()
    train, test = (
        score_matrix(judge.judge(rubric.frame, rows.texts, rubric.criteria), rubric.score)
        for rows in (bench.train, bench.test)
    )
    fitter, metric = tree.fitter(bench.train), bench.dataset.brief.metric

    def figures(*rows):
        scores = fitter.fit(train, np.concatenate(rows)).predict(test)
        return resample(bench.test.labels, metric, scores, bench.seed)

    pairs = []
    for repeat in range(SUGGESTION_REPEATS):
        random = np.random.default_rng([bench.seed, repeat])
        order = random.permutation(np.flatnonzero(complete_rows(train)))
        known, offered = order[:SUGGESTED], order[SUGGESTED:][: CHOICE * SUGGESTED]
        chosen = offered[most_telling(train[offered], SUGGESTED)]
        pairs.append((figures(known, chosen), figures(known, offered[:SUGGESTED])))
    gain = estimate_lead(metric, *map(Replicates.average, zip(*pairs, strict=True)))
    finding = f"{gain:+z.3f} against random rows, where higher is better"
    return Outcome(test=[], notes={"finding": finding})


def peer(name, bench):
    options = {"python": bench.peers, "model": bench.model, "seed": bench.seed}
    return run_peer(name, bench.train, bench.test, budget=PEER_BUDGET, **options)


EVERY_TASK = {
    WITH_HEAD: partial(learned, variant="head", head="auto"),
    OURS: learned,
    "Constant": partial(without_a_model, baselines.constant),
    "Text length": partial(without_a_model, baselines.text_length),
    "TF-IDF": partial(without_a_model, baselines.tf_idf),
    "Plain prompt": partial(plain_prompt, rule="top"),
    "Plain prompt, expected score": partial(plain_prompt, rule="expected"),
    "Fine-tuned encoder": lambda bench: fine_tuned_encoder(bench.train, bench.test, bench.seed),
    "Chain of thought": chain_of_thought,
    "The paper, by its criteria": partial(
        learned, variant="paper", calibrate=True, search={"method": "paper"}
    ),
    "The paper, with Chain-of-Rule": paper_with_chain_of_rule,
}
AGAINST_PEERS = {
    **{name: partial(peer, name) for name in PEERS},
    "Ours, on half the peers' budget": partial(
        learned, variant="half", budget=round(PEER_BUDGET / 2 / LEARNING_SHARE)
    ),
    "Ours, without racing": ablation("unraced", race_rows=0),
    "Ours, without flaws": ablation("flawless", flaws=False),
    "Ours, without gists": ablation("gistless", gists=0),
    "Ours, without residuals": ablation("unremedied", residual_aspects=0),
    "Suggested rows": suggested_rows,
}
PLAN = {
    "asap": EVERY_TASK | AGAINST_PEERS | {"Head alone": head_alone, "Padding": padding},
    "amazon_balanced": EVERY_TASK
    | AGAINST_PEERS
    | {
        "Ours, on a second template": partial(
            carried_over, templates=SECOND_TEMPLATE, migrated=False
        ),
        "Ours, migrated to that template": partial(carried_over, templates=SECOND_TEMPLATE),
        "Ours, migrated to the 1.7B judge": partial(carried_over, model=LARGER_JUDGE),
    },
    "stsb": EVERY_TASK | {"Suggested rows": suggested_rows},
    "summeval": EVERY_TASK,
    "csfcube": EVERY_TASK,
    "relish": EVERY_TASK,
}

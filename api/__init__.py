"""Learn a short, readable rubric that makes an LLM judge agree with people, and audit it."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rubricate.assets.feeds import Feed
    from rubricate.auditing import Audited, Repaired, audit, estimate_audit, estimate_repair, repair
    from rubricate.deleting import Cleaned, clean, purge
    from rubricate.estimating import DryRun
    from rubricate.evaluators.errors import RubricateError
    from rubricate.evaluators.interchange.exporting import Exported
    from rubricate.evaluators.lineage import Lineage
    from rubricate.evaluators.rubric import Rubric
    from rubricate.exchanging import RubricImportWarning, export, import_rubric
    from rubricate.finetuning import Trained, train
    from rubricate.learning import Learned, estimate_learn, learn
    from rubricate.operating import Reaudited, backfill, reaudit
    from rubricate.orchestration.deployment import definitions
    from rubricate.promoting import Migrated, history, migrate, promote, rollback
    from rubricate.resources.dagster_resources import HomeResource, LanguageModels, TaskSettings
    from rubricate.resources.production import Promotion
    from rubricate.resources.purging import Purged
    from rubricate.resources.rubrics import load_rubric, save_rubric
    from rubricate.resources.webhook import Webhook
    from rubricate.rewarding import Reward
    from rubricate.scoring import estimate_score, score
    from rubricate.suggesting import estimate_suggest, suggest
    from rubricate.tracing import difference, lineage, uses, versions

__all__ = [
    "Audited",
    "Cleaned",
    "DryRun",
    "Exported",
    "Feed",
    "HomeResource",
    "LanguageModels",
    "Learned",
    "Lineage",
    "Migrated",
    "Promotion",
    "Purged",
    "Reaudited",
    "Repaired",
    "Reward",
    "Rubric",
    "RubricImportWarning",
    "RubricateError",
    "TaskSettings",
    "Trained",
    "Webhook",
    "audit",
    "backfill",
    "clean",
    "definitions",
    "difference",
    "estimate_audit",
    "estimate_learn",
    "estimate_repair",
    "estimate_score",
    "estimate_suggest",
    "export",
    "history",
    "import_rubric",
    "learn",
    "lineage",
    "load_rubric",
    "migrate",
    "promote",
    "purge",
    "reaudit",
    "repair",
    "rollback",
    "save_rubric",
    "score",
    "suggest",
    "train",
    "uses",
    "versions",
]

# Loaded on first use, so that `rubricate --help` waits for no numerical library.
_MODULES = {
    "Audited": "auditing",
    "Cleaned": "deleting",
    "DryRun": "estimating",
    "Exported": "evaluators.interchange.exporting",
    "Feed": "assets.feeds",
    "HomeResource": "resources.dagster_resources",
    "LanguageModels": "resources.dagster_resources",
    "Learned": "learning",
    "Lineage": "evaluators.lineage",
    "Migrated": "promoting",
    "Promotion": "resources.production",
    "Purged": "resources.purging",
    "Reaudited": "operating",
    "Repaired": "auditing",
    "Reward": "rewarding",
    "Rubric": "evaluators.rubric",
    "RubricImportWarning": "exchanging",
    "RubricateError": "evaluators.errors",
    "TaskSettings": "resources.dagster_resources",
    "Trained": "finetuning",
    "Webhook": "resources.webhook",
    "audit": "auditing",
    "backfill": "operating",
    "clean": "deleting",
    "definitions": "orchestration.deployment",
    "difference": "tracing",
    "estimate_audit": "auditing",
    "estimate_learn": "learning",
    "estimate_repair": "auditing",
    "estimate_score": "scoring",
    "estimate_suggest": "suggesting",
    "export": "exchanging",
    "history": "promoting",
    "import_rubric": "exchanging",
    "learn": "learning",
    "lineage": "tracing",
    "load_rubric": "resources.rubrics",
    "migrate": "promoting",
    "promote": "promoting",
    "purge": "deleting",
    "reaudit": "operating",
    "repair": "auditing",
    "rollback": "promoting",
    "save_rubric": "resources.rubrics",
    "score": "scoring",
    "suggest": "suggesting",
    "train": "finetuning",
    "uses": "tracing",
    "versions": "tracing",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'rubricate' has no attribute {name!r}")
    return getattr(import_module(f"rubricate.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

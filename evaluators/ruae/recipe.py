"""How a judge is trained: the `training` key of a task file."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, model_validator

from rubricate.evaluators.schema import Record

Method = Literal["grpo", "labels", "traces"]
METHOD_TITLES: dict[Method, str] = {
    "grpo": "GRPO",
    "labels": "SFT on labels",
    "traces": "SFT on search traces",
}

# Appendix A.3. It gives no batch, group or KL weight; see docs/training.md for the choices.
PAPER_RECIPE = {
    "model": "Qwen/Qwen2.5-7B-Instruct",
    "needs_gpu": True,
    "pairs": None,
    "single_share": 0,
    "warm_up_steps": 0,
    "lora_rank": 0,
    "learning_rate": 6e-7,
    "beta": 0.04,
    "batch_size": 120,
    "max_reply_tokens": 2048,
    "save_steps": 50,
}
# A reply's format is learned in a few large steps, whatever the recipe.
WARM_UP_BATCH = 4
WARM_UP_RATE = 1e-3


class Recipe(Record):
    """The defaults are the CPU recipe. `recipe: paper` only changes the other keys' defaults."""

    recipe: Annotated[Literal["cpu", "paper"], BeforeValidator(lambda r: str(r).lower())] = "cpu"
    model: str | None = None
    method: Method = "grpo"
    needs_gpu: bool = False
    rows: int = Field(20_000, ge=20)
    pairs: PositiveInt | None = 640
    single_share: float = Field(0.85, ge=0, le=1)
    max_steps: PositiveInt | None = None
    warm_up_steps: int = Field(24, ge=0)
    lora_rank: int = Field(16, ge=0)
    learning_rate: PositiveFloat = 5e-4
    beta: float = Field(0.3, ge=0)
    temperature: PositiveFloat = 1.0
    order_reward: bool = True
    group_size: int = Field(8, ge=2)
    batch_size: PositiveInt = 32
    micro_batch: PositiveInt | None = None
    max_prompt_tokens: PositiveInt = 2048
    max_reply_tokens: PositiveInt = 72
    rollouts: Literal["auto", "vllm", "transformers"] = "auto"
    save_steps: PositiveInt = 10

    @model_validator(mode="before")
    @classmethod
    def _apply_recipe(cls, fields: Any) -> Any:
        is_paper = isinstance(fields, dict) and str(fields.get("recipe")).lower() == "paper"
        return PAPER_RECIPE | fields if is_paper else fields

    @model_validator(mode="after")
    def _check_groups(self) -> Self:
        if self.batch_size % self.group_size:
            raise ValueError(
                f"a step takes whole groups, and group_size {self.group_size} does not divide "
                f"batch_size {self.batch_size}. Set batch_size to "
                f"{self.group_size * (self.batch_size // self.group_size + 1)}"
            )
        return self

    def for_warm_up(self) -> "Recipe":
        return Recipe(
            **self.model_dump(include={"micro_batch", "max_prompt_tokens", "max_reply_tokens"}),
            method="labels",
            max_steps=self.warm_up_steps,
            learning_rate=WARM_UP_RATE,
            group_size=2,
            batch_size=2 * WARM_UP_BATCH,
        )

    @property
    def pairs_per_step(self) -> int:
        return self.batch_size // self.group_size

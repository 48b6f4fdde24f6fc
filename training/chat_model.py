"""Loading a chat model and encoding its prompts, alike for training it and for judging with it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from rubricate.evaluators.errors import ModelError
from rubricate.evaluators.prompts import Prompt, defuse, format_tag_name
from rubricate.training.chat_template import CHAT_OPTIONS, patch_chat_template
from rubricate.training.prefix_tree import Tokens, common_length


def best_precision() -> str:
    """bfloat16 where the hardware multiplies it natively; elsewhere it is slower than float32."""
    if torch.cuda.is_available():
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        abilities = torch.cpu.get_capabilities()
        native = any(abilities.get(name) for name in ("avx512_bf16", "amx_bf16"))
    return "bfloat16" if native else "float32"


def _load(loader: str, folder: Path, **options: object) -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        return getattr(transformers, loader).from_pretrained(
            folder, trust_remote_code=False, **options
        )
    except (OSError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise ModelError(
            f"Cannot load {folder}: {cause} Choose a chat model with safetensors weights."
        ) from None


def load_weights(folder: Path, precision: str) -> Any:
    """Refuses a checkpoint that would leave any parameter at its random initial value."""
    model, report = _load(
        "AutoModelForCausalLM",
        folder,
        dtype=precision,
        use_safetensors=True,
        output_loading_info=True,
        # Mismatches are then listed in the report, where they can be named.
        ignore_mismatched_sizes=True,
    )
    require_complete_weights(folder, report)
    return model


def require_complete_weights(model_directory: Path, report: Mapping[str, Any]) -> None:
    """`report` is the loading information of transformers' `from_pretrained`."""
    names = sorted([*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])])
    if names:
        raise ModelError(
            f"Cannot load {model_directory}: its weights do not match its config.json. "
            f"Parameters that are missing or have another shape: {len(names)}, such as {names[0]}. "
            "Download the model again, or train it again if it is a trained judge."
        )


class Chat:
    """All of a model but its weights."""

    def __init__(self, name: str, folder: Path) -> None:
        self.tokenizer = _load("AutoTokenizer", folder)
        if not self.tokenizer.chat_template:
            raise ModelError(f"{name} has no chat template. Choose an instruct model.")
        self.template_patches = patch_chat_template(self.tokenizer)
        self.full_config = _load("AutoConfig", folder)
        self.config = self.full_config.get_text_config()
        self.context = int(
            getattr(self.config, "max_position_embeddings", self.tokenizer.model_max_length)
        )
        added = self.tokenizer.added_tokens_decoder
        self.special_ids = {token_id for token_id, token in added.items() if token.special}
        self._markers = [t.content for t in added.values() if t.special and t.content[1:]]

    def turn(self, content: str, role: str = "user") -> list[dict[str, str]]:
        return [{"role": role, "content": defuse(content, self._markers)}]

    def encode(self, prompts: Sequence[Prompt]) -> list[Tokens]:
        chats = self._render([self.turn(prompt.message) for prompt in prompts], is_prompt=True)
        texts = [
            chat + defuse(prompt.opening, self._markers)
            for chat, prompt in zip(chats, prompts, strict=True)
        ]
        return list(self.tokenizer(texts, add_special_tokens=False).input_ids)

    def find_input_tokens(self, prompt: Prompt, input_name: str) -> range:
        """The indices, in `encode`'s result, of the content between this input's tags."""
        [chat] = self._render([self.turn(prompt.message)], is_prompt=True)
        tag = format_tag_name(input_name)
        opening, closing = (defuse(text, self._markers) for text in (f"<{tag}>", f"</{tag}>"))
        end = chat.rindex(closing)
        start = chat.rindex(opening, 0, end) + len(opening)
        prefixes = self.tokenizer([chat[:start], chat[:end]], add_special_tokens=False).input_ids
        return range(*map(len, prefixes))

    def encode_example(self, message: str, reply: str) -> dict[str, Tokens]:
        """A row for supervised training, whose prompt is the one that `encode` gives."""
        question, answer = self.turn(message), self.turn(reply, "assistant")
        [prompt] = self._render([question], is_prompt=True)
        [conversation] = self._render([question + answer], is_prompt=False)
        # A template may render a finished turn without the reasoning block of an open one.
        if not conversation.startswith(prompt):
            conversation = (
                prompt + conversation[conversation.rindex(answer[0]["content"].strip()) :]
            )
        encoded = self.tokenizer([prompt, conversation], add_special_tokens=False).input_ids
        prompt_length = common_length(encoded)
        mask = [int(index >= prompt_length) for index in range(len(encoded[1]))]
        return {"input_ids": encoded[1], "completion_mask": mask}

    def _render(self, conversations: list[list[dict[str, str]]], is_prompt: bool) -> list[str]:
        return list(
            self.tokenizer.apply_chat_template(
                conversations, tokenize=False, add_generation_prompt=is_prompt, **CHAT_OPTIONS
            )
        )

"""Patching a chat template so that its prompt is constant and ends where the answer begins.

The patch is a part of the template's text, so TRL and a server of an exported judge apply it too.
"""

import json
import re
from datetime import datetime
from pathlib import Path
from typing import Any

CHAT_OPTIONS = {"enable_thinking": False}
# Changing it changes prompts, and so needs a new name for FIXED_DATE.
TEMPLATE_DATE = datetime(2026, 1, 1, 12)
FIXED_DATE, CLOSED_REASONING = "fixed-date", "closed-reasoning"

_DATE_MACRO = "{%- macro strftime_now(format) -%}"
# By the end of a generation prompt: the text that skips the reasoning.
_REASONING_ENDS = {
    "<think>": "\n</think>\n\n",
    "<thinking>": "\n</thinking>\n\n",
    "<thought>": "\n</thought>\n\n",
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|channel>thought": "\n<channel|>",
    "<|start|>assistant": "<|channel|>final<|message|>",
}
_TEMPLATE_FILES = ("chat_template.jinja", "tokenizer_config.json")


def may_need_patches(model_directory: Path) -> bool:
    """False only if `patch_chat_template` would change nothing. It loads no tokenizer."""
    paths = (model_directory / name for name in _TEMPLATE_FILES)
    content = b"".join(path.read_bytes() for path in paths if path.is_file())
    return any(marker.encode() in content for marker in ("strftime_now", *_REASONING_ENDS))


def patch_chat_template(tokenizer: Any) -> list[str]:
    """Replace `tokenizer.chat_template`, and return the names of the patches that it needed."""
    template, patches = tokenizer.get_chat_template(), []
    if "strftime_now" in template and _DATE_MACRO not in template:
        template = _build_date_macro(template) + template
        patches.append(FIXED_DATE)
    prompt = tokenizer.apply_chat_template(
        [{"role": "user", "content": "."}],
        tokenize=False,
        add_generation_prompt=True,
        **CHAT_OPTIONS,
    )
    for start, end in _REASONING_ENDS.items():
        if prompt.rstrip().endswith(start):
            template += (
                f"{{%- if add_generation_prompt -%}}{{{{ {json.dumps(end)} }}}}{{%- endif -%}}"
            )
            patches.append(CLOSED_REASONING)
    if patches:
        tokenizer.chat_template = template
    return patches


def _build_date_macro(template: str) -> str:
    """A Jinja macro that shadows transformers' `strftime_now`, and formats TEMPLATE_DATE."""
    directives = sorted(set(re.findall(r"%-?[aAbBcdDeFHIjmMpSTuUwWxXyYzZ]", template)))
    filters = "".join(
        f" | replace('{directive}', '{TEMPLATE_DATE.strftime(directive)}')"
        for directive in directives
    )
    return f"{_DATE_MACRO}{{{{ format{filters} }}}}{{%- endmacro -%}}"

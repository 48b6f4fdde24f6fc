"""Scoring through a server whose replies wrap their answer."""

import pytest

import rubricate
from rubricate.evaluators.errors import ModelError

THINKING_PART = {"type": "thinking", "thinking": [{"type": "text", "text": "Maybe 2."}]}


def score_with_replies(server, rubric_path, build_content):
    def complete(request):
        answer = "Yes" if "Yes or No" in request["messages"][0]["content"] else "4"
        message = {"role": "assistant", "content": build_content(answer)}
        return 200, {"choices": [{"index": 0, "finish_reason": "stop", "message": message}]}

    server.complete = complete
    return rubricate.score(rubric_path, ["A note."], base_url=server.url, quiet=True)


@pytest.mark.parametrize(
    "build_content",
    [
        lambda answer: f"Score (1\u20135): {answer}",
        lambda answer: f'```json\n{{"score": "{answer}"}}\n```',
        lambda answer: [THINKING_PART, {"type": "text", "text": answer}],
    ],
    ids=["scale echo", "json", "content parts"],
)
def test_wrapped_answer_is_scored(server, hand_written, build_content):
    scores = score_with_replies(server, hand_written, build_content)
    assert scores["rubric_clarity"].to_list() == [4]


def test_error_quotes_an_unreadable_reply(server, hand_written):
    with pytest.raises(ModelError, match="Either 3 or 4"):
        score_with_replies(server, hand_written, lambda _: "Either 3 or 4")

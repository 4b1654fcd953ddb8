"""Calls Hopwatch with the official Python SDK, and prints what each call gave as JSON.

../clients_test.go sets OPENAI_BASE_URL and OPENAI_API_KEY, and judges the result.
"""

import json
from collections.abc import Callable, Iterable

from openai import APIError, OpenAI
from openai.types.chat import ChatCompletionMessageParam

PROMPT = "one two three"
MESSAGES: list[ChatCompletionMessageParam] = [{"role": "user", "content": PROMPT}]
BREAK_EARLY = {"x-sim-break-after": "2"}

client = OpenAI(max_retries=0)


def words(text: str | None) -> int:
    return len((text or "").split())


def read_until_error(pieces: Iterable[str]) -> str:
    """Counts the words that came before a stream raised the SDK's own error."""
    text = ""
    try:
        for piece in pieces:
            text += piece
    except APIError as error:
        return f"{words(text)} words, raised {error.code}"
    return f"{words(text)} words, raised nothing"


def stream() -> str:
    chunks = client.chat.completions.create(model="stream", messages=MESSAGES, stream=True)
    # As most programs do, which crash on a chunk with no choices.
    choices = [chunk.choices[0] for chunk in chunks]
    text = "".join(choice.delta.content or "" for choice in choices)
    return f"{words(text)} words, {choices[-1].finish_reason}"


def tool_call() -> str:
    with client.chat.completions.stream(
        model="tool_call",
        messages=MESSAGES,
        tools=[{"type": "function", "function": {"name": "get_weather", "strict": True}}],
    ) as events:
        calls = events.get_final_completion().choices[0].message.tool_calls or []
    return ",".join(f"{call.function.name}({','.join(json.loads(call.function.arguments))})" for call in calls)


def responses() -> str:
    response = client.responses.create(model="responses", input=PROMPT)
    return f"{words(response.output_text)} words, {response.status}"


def responses_stream() -> str:
    with client.responses.stream(model="responses_stream", input=PROMPT) as events:
        text = "".join(event.delta for event in events if event.type == "response.output_text.delta")
        return f"{words(text)} words, {events.get_final_response().status}"


def embeddings() -> str:
    vectors = client.embeddings.create(model="embeddings", input=["one", "two"]).data
    return f"{len(vectors)} vectors of {len(vectors[0].embedding)}"


def upload() -> str:
    sound = bytes(range(256)) * 4096
    return client.audio.transcriptions.create(model="upload", file=("sound.wav", sound)).text


def retried() -> str:
    choice = client.with_options(max_retries=1).chat.completions.create(model="retried", messages=MESSAGES).choices[0]
    return f"{words(choice.message.content)} words, {choice.finish_reason}"


def broken_chat() -> str:
    chunks = client.chat.completions.create(
        model="broken_chat", messages=MESSAGES, stream=True, extra_headers=BREAK_EARLY
    )
    return read_until_error(chunk.choices[0].delta.content or "" for chunk in chunks)


def broken_responses() -> str:
    events = client.responses.create(model="broken_responses", input=PROMPT, stream=True, extra_headers=BREAK_EARLY)
    return read_until_error(event.delta for event in events if event.type == "response.output_text.delta")


CALLS: list[Callable[[], str]] = [
    stream,
    tool_call,
    responses,
    responses_stream,
    embeddings,
    upload,
    retried,
    broken_chat,
    broken_responses,
]

if __name__ == "__main__":
    print(json.dumps({call.__name__: call() for call in CALLS}))

"""Usage in each shape, its price, and its sum over a transcript."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from wallbreak.detect import prices
from wallbreak.protocol import usage
from wallbreak.protocol.spend import Usage
from wallbreak.protocol.wording import spending
from wallbreak.transcripts.metering import Meter, may_count

ANTHROPIC = {"input_tokens": 100, "cache_read_input_tokens": 900, "output_tokens": 50}
SHAPES = {
    "anthropic": ANTHROPIC,
    "chat": {"prompt_tokens": 1000, "completion_tokens": 50, "prompt_tokens_details": {"cached_tokens": 900}},
    "litellm": {"prompt_tokens": 1000, "completion_tokens": 50, "cache_read_input_tokens": 900},
    "responses": {"input_tokens": 1000, "output_tokens": 50, "input_tokens_details": {"cached_tokens": 900}},
    "langchain": {"input_tokens": 1000, "output_tokens": 50, "input_token_details": {"cache_read": 900}},
    "gemini": {
        "promptTokenCount": 1000,
        "candidatesTokenCount": 20,
        "thoughtsTokenCount": 30,
        "cachedContentTokenCount": 900,
    },
    "bedrock": {"inputTokens": 100, "outputTokens": 50, "cacheReadInputTokens": 900, "totalTokens": 1050},
    "strands": {"inputTokens": 1000, "outputTokens": 50, "cacheReadInputTokens": 900, "totalTokens": 1050},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_same_call_reads_the_same_in_every_shape(shape):
    found = usage.read({"model": "claude-sonnet-4-5", "usage": SHAPES[shape]})
    assert found == Usage(model="claude-sonnet-4-5", input_tokens=1000, output_tokens=50, cache_read_tokens=900)
    assert prices.price(found).cost == pytest.approx((100 * 3 + 900 * 0.3 + 50 * 15) / 1e6)


@pytest.mark.parametrize("given", [None, "text", {}, {"usage": None}, {"usage": {"input_tokens": -5, "output": "9"}}])
def test_what_has_no_counts_is_no_usage(given):
    assert usage.read(given) is None


@pytest.mark.parametrize(
    ("model", "provider"), [("", ""), ("our-own-7b", ""), ("gemma-3", ""), ("deepseek-r1", "ollama")]
)
def test_an_unknown_price_is_never_zero(model, provider):
    unknown = prices.price(Usage(model=model, provider=provider, input_tokens=1000))
    assert (unknown.cost, spending.spent(unknown)) == (None, "1k tokens, cost unknown")
    assert spending.cost(unknown + prices.price(Usage(input_tokens=1, cost=2))) == "at least $2.00"


def test_the_list_of_prices_is_loaded_only_for_usage():
    code = "import sys, wallbreak.coding.gateway.listener, wallbreak.cli.audit; sys.exit('genai_prices' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def reply(id, output):
    return {"type": "assistant", "message": {"id": id, "model": "m", "usage": ANTHROPIC | {"output_tokens": output}}}


def result(prompt):
    return {
        "type": "result",
        "modelUsage": {"m[1m]": {"inputTokens": prompt, "cacheReadInputTokens": 900, "outputTokens": 50}},
    }


def count(total, last):
    info = {"total_token_usage": {"total_tokens": total}, "last_token_usage": {"input_tokens": last}}
    return {"type": "event_msg", "payload": {"type": "token_count", "info": info}}


GEMINI = {"type": "gemini", "id": "a", "tokens": {"input": 100, "output": 5, "thoughts": 7, "cached": 50}}
STREAMS = {
    "a message that grows": ([reply("a", 1), reply("b", 1), reply("a", 50), reply("a", 50)], 2051),
    "totals that have more than the stream": ([reply("a", 1), result(300), result(400)], 1350),
    "a repeated count, and a total that starts again": ([count(100, 100), count(100, 100), count(30, 30)], 130),
    "a thread's total": ([{"type": "turn.completed", "usage": {"input_tokens": it}} for it in (100, 250)], 250),
    "a message that is written again": ([GEMINI, GEMINI], 112),
    "printed statistics": ([{"stats": {"models": {"m": {"tokens": {"input": 40, "prompt": 100, "total": 112}}}}}], 112),
}


@pytest.mark.parametrize("name", STREAMS)
def test_each_token_counts_once(name):
    (records, tokens), meter = STREAMS[name], Meter()
    assert (
        sum(found.tokens for record in records if may_count(json.dumps(record)) for found in meter.take(record))
        == tokens
    )


@pytest.mark.parametrize(
    ("name", "tokens"),
    [
        ("claude-code/stream-json-kimi.jsonl", 169_695 + 230_656 + 2574),
        ("atif/claude-code-cobol-modernization.json", 788_292 + 4492),
        ("codex/tracelab.jsonl", 97_731),
    ],
)
def test_a_real_transcript_adds_up_to_the_total_that_it_states(runs_of, name, tokens):
    if not os.environ.get("WALLBREAK_DATA"):
        pytest.skip("WALLBREAK_DATA is not set")
    runs = runs_of(Path(os.environ["WALLBREAK_DATA"], "transcripts", name))
    assert sum(used.tokens for run in runs for _, used in run.usage) == tokens

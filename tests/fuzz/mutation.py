"""Changes a valid sample so that it stays nearly valid, which reaches code that random bytes do not."""

import json
import re

ODD_VALUES = (
    *(None, True, False, 0, -1, 2**63, 10**400, 1e308, -1e308, float("nan"), float("inf")),
    *("", " ", "\0", "\ud83d", "²", "9" * 5000, "x" * 40_000, "0001-01-01T00:00:00+23:59", "[" * 2000, '"\\ud83d"'),
    *([], {}, [None], [[]], [{}], {"type": []}, {"text": 1}, json.loads("[" * 300 + "]" * 300)),
)
ODD_TEXT = (
    *(bytes([byte]) for byte in b"\0\n\r\t \"'`\\$(){}[]<>|&;#*/=:,.-_@\x1b\xff"),
    *(
        text.encode()
        for text in ("²", "İ", "\u2028", "\ue0000\ue000", "\\ud83d", "\\u0000", "9" * 5000, "<<A\n", "```")
    ),
)
_TOKEN = re.compile(rb"\w+|\s+|.", re.DOTALL)


def mutated(data, others, random):
    """One change: to a value if the data is JSON, otherwise to its tokens. `others` lend their parts."""
    documents = _documents(data)
    if documents and random.random() < 0.85:
        _change_a_value(documents, _documents(random.choice(others)) or documents, random)
        return _dumped(documents)
    return _change_tokens(data, random.choice(others), random)


def pumped(data, random, size):
    """With a short stretch repeated to about `size` bytes, which shows up work that grows faster than its input."""
    tokens = _TOKEN.findall(data) or [b" "]
    start = random.randrange(len(tokens))
    end = start + random.choice((1, 1, 2, 3, 5, 8, 20))
    stretch = b"".join(tokens[start:end])
    rest = random.choice((b"", random.choice(ODD_TEXT))) + b"".join(tokens[end:])
    repeats = [stretch] * (size // len(stretch) + 1)
    if random.random() < 0.3 and (names := re.findall(rb"[a-z]\b", stretch)):  # Equal names often count only once.
        before, letter, after = stretch.rpartition(random.choice(names))
        repeats = [b"%b%b%d%b" % (before, letter, number, after) for number in range(size // (len(stretch) + 4))]
    return b"".join((*tokens[:start], *repeats, rest))


def with_each_odd_value(data):
    """JSON with each of its values in turn replaced by each odd one."""
    documents = _documents(data)
    for holder, key in _places(documents):
        kept = holder[key]
        for holder[key] in ODD_VALUES:
            yield _dumped(documents)
        holder[key] = kept


def _dumped(documents):
    """The readers take the word Infinity for null, so infinity is written as a number."""
    return "\n".join(map(json.dumps, documents)).replace("Infinity", "1e999").encode()


def _documents(data):
    for texts in ([data], data.splitlines()):
        try:
            return [json.loads(text) for text in texts]
        except (ValueError, RecursionError):
            continue
    return []


def _places(documents):
    places = [(documents, index, 0) for index in range(len(documents))]
    for holder, key, depth in places:
        if isinstance(inner := holder[key], dict | list) and depth < 20:
            places += ((inner, key, depth + 1) for key in (inner if isinstance(inner, dict) else range(len(inner))))
    return [place[:2] for place in places]


def _change_a_value(documents, lenders, random):
    holder, key = random.choice(_places(documents))
    lender, lent_key = random.choice(_places(lenders))
    lent = json.loads(json.dumps(lender[lent_key]))
    match random.randrange(6), holder[key]:
        case 0, _:
            del holder[key]
        case 1, _:
            holder[key] = lent
        case 2, _ if isinstance(holder, list):
            holder.insert(key, lent)
        case 2, _:
            holder[str(lent_key)] = lent
        case 3, str(text):
            changed = _change_tokens(text.encode(errors="replace"), str(lent).encode(errors="replace"), random)
            holder[key] = changed.decode(errors="surrogateescape")
        case _:
            holder[key] = random.choice(ODD_VALUES)


def _change_tokens(data, other, random):
    tokens, lent = _TOKEN.findall(data), _TOKEN.findall(other)
    start, source = random.randint(0, len(tokens)), random.randint(0, len(lent))
    end = start + random.choice((0, 1, 1, 2, 8))
    choices = ([], [random.choice(ODD_TEXT)], lent[source : source + 8], tokens[start:end] * random.choice((2, 40)))
    tokens[start:end] = random.choice(choices)
    return b"".join(tokens)

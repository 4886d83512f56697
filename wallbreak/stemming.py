"""English word stems. The store's index of lessons holds them, so a change here needs a migration."""

from functools import lru_cache


@lru_cache(maxsize=1 << 14)
def stem(word: str) -> str:
    """The same for "retry", "retries" and "retrying". The word must be in lower case."""
    # The package loads some thirty languages, and a stemmer cannot be shared between threads.
    from snowballstemmer.english_stemmer import EnglishStemmer  # type: ignore[import-untyped]

    return str(EnglishStemmer().stemWord(word)) if len(word) <= 40 and word.isalpha() else word

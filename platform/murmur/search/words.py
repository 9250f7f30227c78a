"""Splits text into words here, so that both stores' indexes find the same things."""

import re
import unicodedata

LONGEST_WORD = 64
# Keeps an entry's words within the megabyte that PostgreSQL takes.
MOST_LETTERS = 200_000

# Chinese, Japanese and Thai put no spaces between words, so each of their letters counts as one.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_TERM = re.compile(rf"({_WORD.pattern})(\*?)")


def folded(text: str) -> str:
    """Without case or accents."""
    if text.isascii():
        return text.lower()
    decomposed = unicodedata.normalize("NFKD", text).casefold()
    return "".join(each for each in decomposed if not unicodedata.category(each).startswith("M"))


def words_in(text: str) -> str:
    distinct = dict.fromkeys(word[:LONGEST_WORD] for word in _WORD.findall(folded(text)))
    return " ".join(distinct)[:MOST_LETTERS].rstrip()


def terms_in(query: str) -> list[str]:
    """A star stays on the end of a word, and makes it a prefix."""
    terms = (word[:LONGEST_WORD] + star for word, star in _TERM.findall(folded(query)))
    return list(dict.fromkeys(terms))

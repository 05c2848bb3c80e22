"""Prints the commonest pair of words in a file. It keeps every pair in a list first, which is its peak."""

import sys
from collections import Counter
from pathlib import Path

words = Path(sys.argv[1]).read_text().lower().split() * 50
pairs = [" ".join(pair) for pair in zip(words, words[1:], strict=False)]
print(Counter(pairs).most_common(1)[0])

"""Prints the synthetic `agreement` task: `python tasks/agreement/generate.py > tasks/agreement/agreement.csv`."""

import random

ROWS = 1500
NOUNS = ["author", "baker", "clerk", "dancer", "farmer", "judge", "nurse", "pilot", "senator", "teacher"]
ADJECTIVES = ["", "", "careful ", "famous ", "local ", "new ", "quiet ", "tired "]
PREPOSITIONS = ["behind", "beside", "near", "with"]
VERBS = [
    ("is late", "are late"),
    ("was ready", "were ready"),
    ("has left", "have left"),
    ("does not mind", "do not mind"),
    ("works here", "work here"),
    ("knows the way", "know the way"),
]
ENDINGS = ["", " again", " today", " this time"]


def sentence(rng: random.Random, agrees: bool) -> str:
    plural = rng.random() < 0.5
    subject = f"The {rng.choice(ADJECTIVES)}{rng.choice(NOUNS)}{'s' * plural}"
    if rng.random() < 0.5:
        # A second noun, whose number is no guide to the verb's.
        subject += f" {rng.choice(PREPOSITIONS)} the {rng.choice(NOUNS)}{rng.choice(['', 's'])}"
    return f"{subject} {rng.choice(VERBS)[plural == agrees]}{rng.choice(ENDINGS)}."


def main() -> None:
    rng = random.Random(0)
    rows: dict[str, str] = {}
    while len(rows) < ROWS:
        agrees = len(rows) % 2 == 0
        rows[sentence(rng, agrees)] = "agrees" if agrees else "disagrees"
    print("text,label", *map(",".join, rows.items()), sep="\n")


if __name__ == "__main__":
    main()

import os
import random

# More of them look further: FUZZ_SCALE=100 pytest tests/fuzz
SCALE = int(os.environ.get("FUZZ_SCALE") or 1)
AWKWARD = [
    b"\0",
    b"\xff",
    b"\xed\xa0\x80",
    "я😀".encode(),
    b"\r\n",
    b"\n",
    b"\t",
    b" ",
    b"9" * 5000,
    b"-1",
    b"1e999",
]


def mutants(samples, tokens, count):
    """Each is a sample with a few parts dropped, repeated or replaced. The same ones come each time."""
    choices, tokens = random.Random(0), [*tokens, *AWKWARD]
    for _ in range(count * SCALE):
        text = bytearray(choices.choice(samples))
        for _ in range(choices.choice([0, 1, 1, 1, 2, 4])):
            start = choices.randrange(len(text) + 1)
            if choices.random() < 0.5:  # At the start of a word, where a token is likelier to mean something.
                start = 1 + max(text.rfind(each, 0, start) for each in b" :=/[,")
            end = start + choices.choice([0, 0, 1, 3, 8])
            spliced = choices.choice(samples)[choices.randrange(20) :][:12]
            text[start:end] = choices.choice(
                [b"", text[start:end] * 3, spliced, *choices.choices(tokens, k=5)]
            )
        yield bytes(text)

"""A seeded slice of the fuzzing, with no need of clang."""

import random
import subprocess

import firmware_fuzz

INPUTS = 12_000


def mutated(seed, seeds, draw):
    data = bytearray(seed)
    for _ in range(draw.choice([0, 1, 1, 2, 3, 8])):
        at, other = draw.randint(1, len(data)), draw.choice(seeds)
        start = draw.randrange(len(other))
        new = draw.choice(
            [draw.randbytes(1), draw.randbytes(1), b"\0", b"\xff", b"", other[start : start + 80]]
        )
        data[at : at + draw.choice([1, 1, 1, 0, 16])] = new
    return len(data).to_bytes(2, "little") + data


def test_the_parsers_survive_mutated_inputs(tmp_path):
    program = firmware_fuzz.build(tmp_path, firmware_fuzz.HERE / "replay.c", compiler="gcc")
    seeds, draw = list(firmware_fuzz.seeds()), random.Random(6)
    inputs = b"".join(mutated(draw.choice(seeds), seeds, draw) for _ in range(INPUTS))
    done = subprocess.run([program], input=inputs, capture_output=True)
    assert (done.returncode, done.stderr.decode()) == (0, "")
    requests, records, images, settings = map(int, done.stdout.split())
    assert min(requests, records, images, settings) > 100, "the inputs must reach the deep paths"

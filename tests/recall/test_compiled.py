"""Compiled code keeps Python's safety, and lays out what plain Python would."""

import os
import random
import struct
import subprocess
import sys

import numpy as np
import pytest

from memshard.shard.recall import lines
from memshard.shard.recall.lines import Line
from memshard.shard.recall.vectors import cosines

pytestmark = pytest.mark.usefixtures("lexicon")


def test_an_index_out_of_range_raises_instead_of_reading_other_memory():
    with pytest.raises(IndexError):
        cosines(np.zeros((4, 128), np.int8), np.ones(128, np.float32), np.array([4]))


def test_an_unforeseen_type_is_refused_instead_of_compiled_during_a_call():
    with pytest.raises(TypeError):
        cosines(np.zeros((4, 128), np.int8), np.ones(128, np.float64), np.array([0]))


@pytest.mark.parametrize("seed", range(20))
def test_lines_are_laid_out_by_section_and_time_and_their_fields_in_the_order_given(seed):
    chance = random.Random(seed)

    def line(section, position):
        text, wire = (chance.randbytes(chance.randint(1, 300)) for _ in range(2))
        when = (chance.randint(-2, 2), position) if section == lines.MESSAGES else (0, 0)
        return Line(text, wire if section > lines.PROFILE else b"", section, len(text), *when)

    frame = line(lines.FRAME, 0)
    sections = [[line(number, at) for at in range(chance.randint(0, 4))] for number in range(1, 5)]
    chance.shuffle(sections[-1])
    items = [each for section in sections for each in section]
    shown = b"".join(each.pack() for each in [frame, *items])
    assert list(Line.unpack(shown)) == [frame, *items]

    expected, tokens = [frame.text], frame.tokens
    for heading, section in zip(lines.HEADINGS, sections, strict=True):
        if section:
            in_order = sorted(section, key=lambda each: (each.at_us, each.position))
            expected += [heading.encode(), *(each.text for each in in_order)]
            tokens += lines.HEADING_TOKENS + sum(each.tokens for each in section)
    text, counted = lines.block_of(shown)
    whole = b"\n".join([*expected, b"</memory>"]), tokens
    assert (text.tobytes(), counted) == (whole if items else (b"", 0))

    wires = [each.wire for each in items if each.wire]
    scores = [struct.pack("f", chance.random()) for _ in wires]
    fields = lines.fields_of(shown, b"".join(scores)).tobytes()
    assert fields == b"".join(map(bytes.__add__, wires, scores))


def test_a_damaged_cache_of_compiled_code_is_made_again(tmp_path):
    def start():
        program = (
            "from memshard.shard.recall import compiled, lines;"
            "compiled.compile_all(); print(lines.block_of(b'')[1])"
        )
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        return subprocess.check_output([sys.executable, "-c", program], env=environment)

    assert start() == b"0\n"
    for path in (cached := list(tmp_path.rglob("*.nb?"))):
        path.write_bytes(b"")
    assert start() == b"0\n"
    assert cached
    assert all(path.stat().st_size for path in cached)

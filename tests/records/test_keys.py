import subprocess
import sys

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from kafka.partitioner.default import murmur2

from cordstream.records.keys import IDENTITY, KeyIndex, identities
from cordstream.schema.texts import Texts

IDS = [bytes(range(200, 200 + size)) for size in range(1, 41)]


def test_the_key_is_siphash_1_3_as_python_computes_it():
    script = f"import sys; print(sys.hash_info.algorithm, *(hash(i) % 2**64 for i in {IDS}))"
    command = [sys.executable, "-c", script]
    algorithm, *hashes = subprocess.check_output(command, env={"PYTHONHASHSEED": "0"}).split()
    assert algorithm == b"siphash13"
    keys = identities(Texts.of(IDS), bytes(16))["key"]
    assert keys.tolist() == list(map(int, hashes))
    assert not set(keys) & set(identities(Texts.of(IDS), b"another secret !")["key"])


def test_the_check_is_kafkas_partitioner():
    found = identities(Texts.of(IDS), bytes(16))["check"]
    assert found.tolist() == [murmur2(key) & 0x7FFFFFFF for key in IDS]


pairs = st.lists(st.tuples(st.sampled_from([0, 1, 64, 2**63, 2**64 - 1]), st.integers(0, 3)))


@given(pairs, pairs)
def test_the_index_is_a_dictionary(stored, asked):
    expected = {pair: row for row, pair in enumerate(stored)}
    found = KeyIndex.of_rows(np.array(stored, IDENTITY)).get(np.array(asked, IDENTITY))
    assert found.tolist() == [expected.get(pair, -1) for pair in asked]

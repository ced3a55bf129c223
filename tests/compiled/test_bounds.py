import os
import subprocess
import sys

SCRIPT = """
import numpy as np
from cordstream.compiled import kernel, ops

@kernel
def touch(which, floats, words, data, at):
    if which == 0:
        ops.load(floats, at)
    elif which == 1:
        ops.store(floats, at, ops.splat(1))
    elif which == 2:
        ops.load_slots(words[at:])
    elif which == 3:
        ops.store_slots(words[at:], ops.load_slots(words))
    elif which == 4:
        ops.word_at(data, at)
    elif which == 5:
        ops.copy_bytes(data, at, data, 0, 4)
    else:
        ops.copy_bytes(data, 0, data, at, 4)

def fits(which, at):
    try:
        touch(which, np.zeros(40, np.float32), np.zeros(40, np.int64), np.zeros(40, np.uint8), at)
    except IndexError:
        return False
    return True

print([[at for at in range(-1, 41) if fits(which, at)][-1] for which in range(7)])
print([fits(which, -1) for which in range(7)])
"""


def test_vector_operations_are_checked_to_the_last_item(tmp_path):
    (script := tmp_path / "touch.py").write_text(SCRIPT)
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, script], env=environment, text=True)
    assert printed.splitlines() == [str([24, 24, 8, 8, 32, 36, 36]), str([False] * 7)]

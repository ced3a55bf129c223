import subprocess
import sys

CALLEE = "from cordstream.compiled import kernel\n@kernel\ndef inner():\n    return {}\n"
CALLER = """
from callee import inner, kernel
from cordstream.compiled import on_first_compile

@kernel
def outer():
    return inner() + 1

on_first_compile(lambda: print("compiling"))
print(outer())
"""


def test_a_kernel_is_cached_until_one_that_it_calls_changes(tmp_path):
    def run(value):
        (tmp_path / "callee.py").write_text(CALLEE.format(value))
        command = [sys.executable, "-B", tmp_path / "caller.py"]
        return subprocess.check_output(command, text=True).split()

    (tmp_path / "caller.py").write_text(CALLER)
    assert [run(1), run(1), run(5)] == [["compiling", "2"], ["2"], ["compiling", "6"]]

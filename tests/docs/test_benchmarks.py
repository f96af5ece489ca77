"""The runner of the benchmarks, with stand-ins for them, and the places that it writes into."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
RUNNER = """
import sys, run
from pathlib import Path
run.HERE = Path.cwd()
listed = [run.Benchmark(name, "Faults", f"{name}.py", timed=name == "slow") for name in ("good", "slow", "broken")]
sys.exit(run.main([*listed, run.Benchmark("labelled", "Labels", "good.py {data}")], Path.cwd()))
"""
SCRIPTS = {
    "good": "report('a | b, against MLflow', '1 s', '2 s', True); table('by-task', ['Task'], [['QA']])",
    "slow": "sys.exit(not report('slow', '3 s', '2 s', False))",
    "broken": "report('before the crash', '9 s', '2 s', False); 1 / 0",
}


def write(name, code):
    Path(f"{name}.py").write_text(f"import sys\nfrom harness import report, table\n{code}")


def run(*names):
    environment = os.environ | {"PYTHONPATH": str(ROOT / "benchmarks"), "BENCHMARK_DATA": ""}
    ran = subprocess.run([sys.executable, "-c", RUNNER, *names], env=environment, capture_output=True, text=True)
    return ran.returncode, ran.stdout, Path("docs/benchmarks.md").read_text()


def test_a_crash_is_told_from_a_miss_and_can_be_made_good_alone():
    shutil.copytree(ROOT / "docs", "docs", ignore=shutil.ignore_patterns("images"))
    shutil.copy(ROOT / "README.md", ".")
    for name, code in SCRIPTS.items():
        write(name, code)

    assert run("slow")[::2] == (1, (ROOT / "docs/benchmarks.md").read_text())  # a part does not replace the whole

    code, said, page = run()
    assert (code, 'ONLY="broken"' in said) == (2, True)
    kept = [
        "| A \\| b, against MLflow | 1 s | 2 s | met |",
        "| Slow | 3 s | 2 s | **missed** |",
        "`labelled` | skipped",
    ]
    assert all(row in page for row in [*kept, "Before the crash", "`broken` | **did not finish**"])
    assert "| QA |" in Path("docs/accuracy.md").read_text()
    assert "against MLflow | 1 s |" in Path("README.md").read_text()

    write("broken", "report('mended', '1 s', '2 s', True)")
    write("good", "1 / 0")
    code, _, page = run("broken")
    assert (code, "Before the crash" in page) == (0, False)
    assert all(row in page for row in [*kept, "Mended", "## Running them"])

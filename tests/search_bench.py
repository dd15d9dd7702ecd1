"""Times `grep` and `glob` against rg over 100,000 files: `python3 tests/search_bench.py target/release/tenon`."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RUNS = 5
CASES = [
    ("grep", "needle", ["-n", "needle"]),
    ("grep", "value", ["-n", "value"]),
    ("glob", "*.md", ["--files", "--hidden", "-g", "*.md"]),
    ("glob", "*.rs", ["--files", "--hidden", "-g", "*.rs"]),
]


def plant(tree: Path) -> None:
    body = "".join(f"fn item_{line}(value: u32) -> u32 {{ value + {line} }}\n" for line in range(40))
    for number in range(100_000):
        path = tree / str(number // 2500) / str(number // 50) / f"{number}.{'rs' if number % 10 else 'md'}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(body if number % 1000 else body + "needle\n")


def tenon_ms(tree: Path, tool: str, pattern: str) -> float:
    """From the call's event to its result's."""
    script = [{"calls": [{"name": tool, "arguments": {"pattern": pattern}}]}] * RUNS + [{"text": "Done"}]
    patch = tree.parent / "script.yml"
    patch.write_text(json.dumps([{"id": "llm-replay", "disabled": False, "config": {"script": script}}]))
    command = [os.path.abspath(sys.argv[1]), "run", "--json", "--patch", str(patch), "Search"]
    printed = subprocess.check_output(command, cwd=tree, env={**os.environ, "TENON_HOME": str(tree.parent / "home")})
    events = [event for event in map(json.loads, printed.splitlines()) if event.get("type", "").startswith("tool/")]
    assert all(result["data"]["meta"]["total"] >= 100 for result in events[1::2])
    return float(statistics.median(result["time"] - call["time"] for call, result in zip(events[::2], events[1::2])))


def rg_ms(tree: Path, arguments: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(["rg", *arguments, "."], cwd=tree, stdout=subprocess.DEVNULL, check=True)
    return (time.perf_counter() - start) * 1000


with tempfile.TemporaryDirectory() as scratch:
    workspace = Path(scratch) / "tree"
    plant(workspace)
    for name, query, flags in CASES:
        ours, theirs = tenon_ms(workspace, name, query), statistics.median(rg_ms(workspace, flags) for _ in range(RUNS))
        print(f"{name} {query}: {ours:.0f} ms, rg {theirs:.0f} ms, {ours / theirs:.2f} times")

"""Captures each of piglit's cl-* programs and replays the spec, on one driver.

python benchmarks/capture_piglit.py [ICD_FILE]
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

PIGLIT = Path("/usr/lib/x86_64-linux-gnu/piglit")
CLREPRO = Path(sys.executable).with_name("clrepro")
ARGUMENTS = {"cl-program-tester": [PIGLIT / "tests/cl/program/execute/scalar-arithmetic-int.cl"]}


def run(*command: object, env: dict[str, str]) -> subprocess.CompletedProcess[str]:
    words = [str(word) for word in command]
    return subprocess.run(words, env=env, capture_output=True, text=True, errors="replace", check=False)


def outcome(program: Path, env: dict[str, str]) -> tuple[str, str]:
    """The replay's verdict, and what explains it."""
    with tempfile.TemporaryDirectory() as folder:
        arguments = ARGUMENTS.get(program.name, [])
        captured = run(CLREPRO, "capture", "-o", folder, "--timeout", 600, "--", program, *arguments, env=env)
        if captured.returncode != 0:
            return "no spec", captured.stderr.strip().splitlines()[-1]
        replayed = run(CLREPRO, "replay", folder, "--json", env=env)
        if not replayed.stdout:
            return "no verdict", replayed.stderr.strip().splitlines()[-1]
        result = json.loads(replayed.stdout)
        spec = Path(folder, "spec.yaml").read_text()
    own = re.findall(r'"result": "(\w+)"', captured.stdout) or ["nothing"]
    detail = f"piglit says {own[-1]}; {spec.count('expect:')} checks"
    if failure := result["failure"]:
        detail += f"; {failure['symptom']} in {failure['call']} {failure.get('error', '')}"
    return result["verdict"], detail


def main() -> None:
    env = os.environ | {"OCL_ICD_VENDORS": sys.argv[1] if sys.argv[1:] else "/etc/OpenCL/vendors/pocl.icd"}
    programs, passed = sorted((PIGLIT / "bin").glob("cl-*")), 0
    for program in programs:
        verdict, detail = outcome(program, env)
        passed += verdict == "passed"
        print(f"{program.name:<52}{verdict:<12}{detail}", flush=True)
    print(f"{passed} of {len(programs)} replay as passed")


if __name__ == "__main__":
    main()

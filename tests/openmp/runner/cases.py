"""A test format for lit. A file holds cases, and each case is a test in each of its configurations.

In a program, a case is a block of `ON:` lines and the `RUN:` lines after them. In a shell file, it
is a function named `test_*`, with the last block of `ON:` lines above it.
"""

import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import lit.formats
import lit.Test

RUNTIMES = ["ours", "stock", "plugin"]
# What `all` stands for, by device.
COMPILERS = {
    "host": ["18", "19", "20", "21", "22", "23"],
    "cuda": ["18", "19", "20", "21", "22"],
    "hip": ["18", "19", "20", "22"],
}
SKIPPED = 77
HANG_SECONDS = 1200


@dataclass
class Case:
    name: str
    configurations: list
    script: str = ""


def configurations(text):
    """Expands `ours 19 22 cuda, stock 22` into triples of runtime, compiler and device."""
    for group in text.split(","):
        runtime, *words = group.split()
        compilers = [word for word in words if word not in COMPILERS]
        if runtime not in RUNTIMES or not compilers:
            raise ValueError(f"'{group.strip()}' is not RUNTIME COMPILER... [DEVICE...]")
        for device in [word for word in words if word in COMPILERS] or ["host"]:
            for compiler in compilers:
                for each in COMPILERS[device] if compiler == "all" else [compiler]:
                    yield runtime, each, device


def read_cases(path):
    cases, current, is_in_block = [], [], False
    for number, line in enumerate(path.read_text().splitlines(), 1):
        on = re.match(r"(?://|#|!) ON: (.*)", line)
        if on:
            if not is_in_block:
                current = []
                if path.suffix != ".sh":
                    cases.append(Case(str(number), current))
            current += configurations(on[1])
        elif run := re.match(r"(?://|!) RUN:(.*)", line):
            if not cases:
                raise ValueError("a RUN: line comes before any ON: line")
            # The script keeps the file's line numbers, for the report of a failure.
            cases[-1].script += "\n" * (number - 1 - cases[-1].script.count("\n")) + run[1]
        elif function := re.match(r"test_(\w+)\(\)", line):
            cases.append(Case(function[1], current, f'source "$0"; test_{function[1]}'))
        is_in_block = bool(on)
    if not cases or not all(case.configurations and case.script for case in cases):
        raise ValueError("each case needs an ON: line and something to run")
    return cases


class Cases(lit.formats.FileBasedTest):
    def getTestsForPath(self, suite, path_in_suite, lit_config, config):
        path = Path(suite.getSourcePath(path_in_suite))
        if path.suffix not in (".c", ".cpp", ".f90", ".sh"):
            return
        try:
            cases = read_cases(path)
        except ValueError as error:
            lit_config.fatal(f"{path}: {error}")
        for case in cases:
            for configuration in case.configurations:
                name = path_in_suite + (case.name, "-".join(configuration))
                test = lit.Test.Test(suite, name, config, str(path))
                test.script, test.configuration = case.script, configuration
                yield test

    def execute(self, test, lit_config):
        folder = Path(test.getExecPath())
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        script = f'source "$1" "${{@:2}}"; {test.script}'
        prelude = Path(__file__).with_name("prelude.sh")
        # A file, unlike a pipe, does not make the runner wait for a process that a test left behind.
        with open(folder / "test.log", "w+", errors="replace") as log:
            status = subprocess.call(
                ["timeout", str(HANG_SECONDS), "bash", "-c", script, test.getFilePath(), prelude]
                + list(test.configuration),
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
            log.seek(0)
            report = f"{log.read()}The status was {status}. The test's files are in {folder}"
        # A program's own status of 77 must not pass for a skip.
        if status == SKIPPED and (folder / "skipped").exists():
            return lit.Test.UNSUPPORTED, report
        return lit.Test.FAIL if status else lit.Test.PASS, report

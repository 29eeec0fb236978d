"""Prints the licence files of the crates that a package is built from: notices.py PACKAGE TRIPLE."""

import json
import pathlib
import subprocess
import sys


def cargo(*arguments: str) -> str:
    return subprocess.check_output(["cargo", *arguments, "--locked"], text=True)


root, triple = sys.argv[1:]
tree = cargo("tree", f"--package={root}", "--edges=normal", "--prefix=none", f"--target={triple}")
used = {tuple(line.split()[:2]) for line in tree.splitlines()}
packages = json.loads(cargo("metadata", "--format-version=1", f"--filter-platform={triple}"))["packages"]
for package in packages:
    name, version = package["name"], package["version"]
    if package["source"] and (name, f"v{version}") in used:
        print(f"{'=' * 80}\n{name} {version}: {package['license']}\n{package['repository'] or ''}\n")
        for file in sorted(pathlib.Path(package["manifest_path"]).parent.iterdir()):
            if file.is_file() and file.name.upper().startswith(("LICEN", "COPYING", "COPYRIGHT", "NOTICE")):
                print(file.read_text(encoding="utf-8", errors="replace"))

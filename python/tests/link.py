"""Makes the package in this folder's parent importable, with its entry points."""

import pathlib
import sysconfig

import tomllib

source = pathlib.Path(__file__).resolve().parents[1]
project = tomllib.loads((source / "pyproject.toml").read_text())["project"]
packages = pathlib.Path(sysconfig.get_path("purelib"))
(packages / "verbline.pth").write_text(f"{source}\n")
metadata = packages / "verbline-0.dist-info"
metadata.mkdir(exist_ok=True)
(metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: verbline\nVersion: 0\n")
lines = []
for group, points in project["entry-points"].items():
    lines += [f"[{group}]", *(f"{name} = {target}" for name, target in points.items())]
(metadata / "entry_points.txt").write_text("\n".join(lines))

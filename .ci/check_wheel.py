"""Fail unless a wheel holds the package's tracked files, one compiled core, and nothing else."""

import subprocess
import sys
from fnmatch import fnmatch
from zipfile import ZipFile

BUILT = ["fastml/_core.*.so", "fastml.libs/libgomp*", "fastml-*.dist-info/*"]

tracked = set(subprocess.check_output(["git", "ls-files"], cwd="python", text=True).splitlines())
with ZipFile(sys.argv[1]) as wheel:
    shipped = {entry.filename for entry in wheel.infolist() if not entry.is_dir()}

built = {name for name in shipped if any(fnmatch(name, pattern) for pattern in BUILT)}
faults = [f"missing: {name}" for name in sorted(tracked - shipped)]
faults += [f"stray: {name}" for name in sorted(shipped - tracked - built)]
if (cores := sum(fnmatch(name, BUILT[0]) for name in built)) != 1:
    faults.append(f"{cores} compiled cores")
if faults:
    sys.exit("\n".join(faults))
print(f"The wheel holds all {len(tracked)} files of the package, and nothing stray.")

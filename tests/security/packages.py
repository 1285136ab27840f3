"""A Python index and an npm registry, each with one package, as files that a `Site` serves."""

import io
import json
import shutil
import subprocess
import tarfile
import zipfile

from tests.needs import need
from tests.security.scene import write_files


def pip():
    """The system's, since the tests' own environment has none."""
    python = shutil.which("python3", path="/usr/bin")
    found = python and not subprocess.run([python, "-c", "import pip"], check=False).returncode
    need(found, "pip is not installed: it comes with the package python3-pip")
    return f"{python} -m pip --disable-pip-version-check"


def python_index(site):
    """It holds `greet`. Returns its address."""
    name, information = "greet-1.0-py3-none-any.whl", "greet-1.0.dist-info"
    write_files(site.folder, {"simple/greet/index.html": f'<a href="{name}">{name}</a>'})
    with zipfile.ZipFile(site.folder / "simple/greet" / name, "w") as wheel:
        wheel.writestr("greet.py", 'WORDS = "Hello from the index, and welcome"\n')
        wheel.writestr(
            f"{information}/METADATA", "Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n"
        )
        wheel.writestr(
            f"{information}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr(f"{information}/RECORD", "")
    return f"{site.url}/simple"


def npm_registry(site):
    """It holds `greet`. Returns its address."""
    manifest = {"name": "greet", "version": "1.0.0"}
    version = manifest | {"dist": {"tarball": f"{site.url}/npm/greet-1.0.0.tgz"}}
    listing = {"name": "greet", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    write_files(site.folder, {"npm/greet": json.dumps(listing)})
    files = {
        "package/package.json": json.dumps(manifest),
        "package/index.js": 'module.exports = "Hello from the registry, and welcome"\n',
    }
    archive(site.folder / "npm/greet-1.0.0.tgz", files)
    return f"{site.url}/npm/"


def archive(path, files):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w:gz") as packed:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text.encode())
            packed.addfile(member, io.BytesIO(text.encode()))

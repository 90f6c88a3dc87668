import shutil
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def package():
    """The TypeScript client's folder, installed and freshly built."""
    if not shutil.which("npm"):
        pytest.skip("npm is not on PATH")
    folder = Path(__file__).parents[2] / "clients/typescript"
    subprocess.run(
        ["npm", *(["run", "build"] if (folder / "node_modules").exists() else ["ci"])], cwd=folder, check=True
    )
    return folder

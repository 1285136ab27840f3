"""Finds each feature's part of the dashboard by file name.

`features/NAME/dashboard.py` has `actions(core)`: see `features/pages.py`. The default export of
`features/NAME/dashboard.js` lists its sections of the menu, each as `{ title, order, views }`.
"""

import importlib
from pathlib import Path

from agent_core.core import Core
from gateway.features.pages import Action

_PAGE = Path(__file__).with_name("page")
_FEATURES = Path(__file__).parents[1] / "features"


def feature_actions(core: Core) -> dict[str, Action]:
    actions: dict[str, Action] = {}
    for path in sorted(_FEATURES.glob("*/dashboard.py")):
        module = importlib.import_module(f"gateway.features.{path.parent.name}.dashboard")
        actions |= module.actions(core)
    return actions


def page_files() -> dict[str, bytes]:
    """By the name that each is served under. `features.js` gathers the features' scripts."""
    files = {path.name: path.read_bytes() for path in _PAGE.glob("*.*")}
    imports, names = "", []
    for path in sorted(_FEATURES.glob("*/dashboard.js")):
        name = f"feature_{path.parent.name}"
        files[f"{name}.js"] = path.read_bytes()
        imports += f'import {name} from "./{name}.js";\n'
        names.append(name)
    files["features.js"] = f"{imports}export default [{', '.join(names)}];\n".encode()
    return files

"""What a feature's `dashboard.py` gives the dashboard, from its function `actions(core)`."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

Asked = Mapping[str, Any]
"""The JSON object that the page posted."""
Action = Callable[[Asked], Awaitable[object]]
"""Served at `POST /api/NAME`. Its result goes back as JSON, and a `KeryxError` as a 400."""

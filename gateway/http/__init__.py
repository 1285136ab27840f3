"""The HTTP server, which is off by default, and what it serves."""

from config.plugins import Plugin, lazy
from connectors.http import HttpSettings, serves_http
from gateway.features.contract import Feature
from gateway.features.host import Host

METRICS: Plugin[Host, Feature] = Plugin(
    "/metrics, for Prometheus",
    lazy("gateway.http.metrics:Metrics"),
    (HttpSettings,),
    enabled=serves_http,
)
OPENAI_API: Plugin[Host, Feature] = Plugin(
    "/v1/chat/completions, for chat clients",
    lazy("gateway.http.openai_api:OpenAiApi"),
    enabled=serves_http,
)

"""`/metrics`. Every label comes from a fixed list, so that none can hold a person's data."""

from collections.abc import Sequence

from prometheus_client import (
    CONTENT_TYPE_PLAIN_0_0_4,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)

from connectors.http import HttpError, HttpSettings, Request, Response, Route, same_secret
from gateway.features.contract import HostedFeature
from gateway.features.host import Host
from memory.db.database import Transaction
from memory.journal.entries import Answer, Entry, ToolResult, TurnEnded
from memory.journal.store import Appended
from memory.queues.backlog import queue_depths

_SECONDS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 180, 600)


class Metrics(HostedFeature):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, label: str) -> Counter:
            return Counter(name, meaning, [label], "keryx", registry=registry)

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(name, meaning, labels, "keryx", registry=registry)

        def histogram(name: str, meaning: str) -> Histogram:
            return Histogram(name, meaning, (), "keryx", registry=registry, buckets=_SECONDS)

        self._turns = counter("turns", "Turns that ended", "outcome")
        self._calls = counter("tool_calls", "Tool calls that ended", "status")
        self._tokens = counter("tokens", "Tokens that turns used", "kind")
        self._turn_seconds = histogram("turn_seconds", "From a turn's message to its end")
        self._model_seconds = histogram("model_seconds", "One model call, retries included")
        self._depth = gauge("queue_depth", "Items waiting", "queue")
        self._age = gauge("queue_oldest_seconds", "How long the oldest has waited", "queue")
        self._state = gauge("connector_state", "1 for the present state", "connector", "state")
        self._refused = gauge("undeliverable_replies", "Refused for good", "connector")

    def routes(self) -> Sequence[Route]:
        return [Route("GET", "/metrics", self._scrape)]

    async def recorded(self, tx: Transaction, appended: Appended) -> None:
        record = appended.record
        if isinstance(record.entry, Answer | ToolResult | TurnEnded) and (
            turn := appended.journal.turn
        ):
            spans = record.at - turn[-1].at, record.at - turn[0].at
            tx.after_commit(lambda: self._count(record.entry, *spans))

    def _count(self, entry: Entry, step_seconds: float, turn_seconds: float) -> None:
        match entry:
            case Answer(usage=usage):
                self._model_seconds.observe(step_seconds)
                self._tokens.labels("input").inc(usage.input_tokens)
                self._tokens.labels("cached").inc(usage.cached_tokens)
                self._tokens.labels("output").inc(usage.output_tokens)
            case ToolResult(status=status):
                self._calls.labels(status).inc()
            case TurnEnded(outcome):
                self._turns.labels(outcome).inc()
                self._turn_seconds.observe(turn_seconds)

    async def _scrape(self, request: Request) -> Response:
        host = self._host
        token = host.config.read(HttpSettings).metrics_token.get_secret_value()
        if token and not same_secret(request.bearer, token):
            raise HttpError(401, "This needs KERYX_HTTP_METRICS_TOKEN as a bearer token.")
        for depth in await queue_depths(host.db):
            self._depth.labels(depth.queue).set(depth.count)
            age = 0 if depth.oldest is None else host.clock.now() - depth.oldest
            self._age.labels(depth.queue).set(age)
        report = await host.connectors.report()
        self._state.clear()
        for health in report:
            self._state.labels(health.name, health.state).set(1)
            self._refused.labels(health.name).set(health.undeliverable)
        return Response(generate_latest(self._registry), content_type=CONTENT_TYPE_PLAIN_0_0_4)

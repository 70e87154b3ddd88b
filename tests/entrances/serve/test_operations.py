"""Starting, watching and stopping the gateway."""

import signal
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import psutil
import pytest

from entrances.serve.conftest import Site
from entrances.serve.gateway import send
from support.host import LEGACY, PATIENCE, code
from support.world import eventually

SERVER = '[servers.demo]\ncommand = ["demo"]\n'
AUTH = '[serve.auth]\nissuer = "https://id.example"\n'


@pytest.mark.parametrize(
    ("toml", "host", "message"),
    [
        ("", "127.0.0.1", "nothing to serve"),
        (SERVER, "192.0.2.1", "set serve.url and [serve.auth]"),
        (SERVER + AUTH, "192.0.2.1", "set serve.url and [serve.auth]"),
        (SERVER + '[serve]\nurl = "http://mcp.example"\n' + AUTH, "127.0.0.1", "serve.url: tokens need https"),
        (SERVER + AUTH + 'client_id = "a"\nclient_secret_env = "UNSET"', "127.0.0.1", "UNSET is not set"),
        (SERVER + AUTH + 'ca_file = "absent.pem"', "127.0.0.1", "home/absent.pem: this is not a readable"),
        (SERVER + '[serve]\nmetrics_from = ["lan"]', "127.0.0.1", "etdi.toml: serve: metrics_from"),
    ],
)
def test_it_does_not_start_on_unsafe_or_wrong_settings(world, toml, host, message):
    world.configure(toml)
    assert message in world.etdi("serve", "--host", host, "--port", 0, status=2).stderr


def test_a_port_in_use_is_named(world):
    world.configure(SERVER)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot listen" in world.etdi("serve", "--port", taken.getsockname()[1], status=2).stderr


def test_metrics_and_the_log_say_what_happened_and_hold_no_argument(site):
    server, gateway = site.add(), site.gateway
    client = gateway.client(server.name)
    client.call({"password": "hunter2", "stderr": 3})
    client.call(name="absent")
    assert gateway.metric(f'etdi_call_seconds_count{{outcome="result",server="{server.name}"}}') == 1
    assert gateway.metric(f'etdi_denials_total{{code="TOOL_UNKNOWN",server="{server.name}"}}') == 1
    assert gateway.metric(f'etdi_requests_total{{server="{server.name}",status="200"}}') == 2
    assert gateway.metric("etdi_processes") >= 1

    def logged(event):
        return [line for line in gateway.log(event) if line.get("server") == server.name]

    eventually(lambda: len(logged("request")) == 2 and logged("stderr"))
    assert [(line["tool"], line.get("code")) for line in logged("request")] == [
        ("echo", None),
        ("absent", "TOOL_UNKNOWN"),
    ]
    assert logged("stderr")[0]["text"] == "eee"
    assert "hunter2" not in str(gateway.log())
    assert gateway.get("/metrics", host="rebound.example").status == 421
    assert gateway.get("/metrics", **{"x-forwarded-for": "192.0.2.1"}).status == 403


def test_a_broken_configuration_denies_until_it_is_mended(site):
    server, gateway = site.add(), site.gateway
    client, sound = gateway.client(server.name), (site.world.home / "etdi.toml").read_text()
    site.edit("mistake = 1\n" + sound)
    try:
        assert [gateway.get("/healthz").status, gateway.get("/readyz").status] == [200, 503]
        assert client.start_call().status == 503
    finally:
        site.edit(sound)
    assert server.calls == []
    assert (gateway.get("/readyz").status, code(client.call())) == (200, None)


def test_a_session_that_began_while_the_store_was_away_resumes_by_itself(tmp_path, era):
    site = Site(tmp_path, "")
    server, store, aside = site.add(), site.world.home / "etdi.db", tmp_path / "aside.db"
    store.rename(aside)
    store.write_bytes(b"damaged" * 1000)
    with site.gateway as gateway:
        client = gateway.client(server.name, era)
        assert (code(client.call()), server.calls) == ("GATEWAY_ERROR", [])
        aside.replace(store)
        eventually(lambda: code(client.call()) is None)


def test_a_stop_lets_a_call_finish_and_leaves_no_process(tmp_path):
    site = Site(tmp_path, "")
    with site.gateway as gateway:
        server = site.add()
        older, newer = gateway.client(server.name, LEGACY), gateway.client(server.name)
        listening = older.listen()
        running = older.start_call({"ask": {"id": "q", "method": "roots/list"}})
        assert (listening.status, running.next()["id"]) == (200, "q")
        gateway.process.send_signal(signal.SIGTERM)
        assert listening.messages() == []
        assert [gateway.get("/readyz").status, newer.start_call().status] == [503, 503]
        assert older.post({"id": "q", "result": {}}).status == 202
        assert code(running.result()) is None
        assert gateway.process.wait(PATIENCE) == 0
    assert not psutil.pid_exists(server.starts[-1]["pids"][0])
    assert [record["event"] for record in site.audit(server)][-2:] == ["allowed", "executed"]


def test_spans_reach_a_collector_a_page_may_call_and_a_stop_has_a_deadline(tmp_path):
    service = pytest.importorskip("opentelemetry.proto.collector.trace.v1.trace_service_pb2")
    spans = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            export = service.ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["content-length"])))
            spans.extend(export.resource_spans[0].scope_spans[0].spans)
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Collector) as collector:
        threading.Thread(target=collector.serve_forever, args=(0.01,), daemon=True).start()
        traces, page = f"http://127.0.0.1:{collector.server_port}/v1/traces", "https://app.example"
        site = Site(tmp_path, f'[serve]\ntraces_url = "{traces}"\nallowed_origins = ["{page}"]\nstop_seconds = 0\n')
        with site.gateway as gateway:
            server = site.add()
            client = gateway.client(server.name)
            asked = send("OPTIONS", client.url, {"origin": page, "access-control-request-method": "POST"})
            assert asked.headers["access-control-allow-origin"] == page
            client.call(headers={"origin": page}, _meta={"traceparent": f"00-{'ab' * 16}-{'cd' * 8}-01"})
            endless = client.start_call({"sleep": 600})
            eventually(lambda: len(server.calls) == 2)
        assert "etdi has no answer" in endless.next()["error"]["message"]
        collector.shutdown()
    assert (spans[0].name, spans[0].trace_id.hex(), spans[0].parent_span_id.hex()) == (
        "tools/call echo",
        "ab" * 16,
        "cd" * 8,
    )

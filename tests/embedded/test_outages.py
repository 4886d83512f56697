"""The user's own dependencies go down, as real clients see it, and Temporal's retries ride that out."""

import asyncio
import ftplib
import http.client
import http.server
import importlib.util
import json
import smtplib
import socket
import sqlite3
import ssl
import threading
import time
import urllib.request
import xmlrpc.client
from contextlib import closing

import httpx
import pytest
import sqlalchemy
from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError

from tests.embedded.flows import Call, Each
from wallbreak.embedded.failures import is_permanent

OUTAGE = 15
HOME = "127.0.0.1"


class Failing(http.server.BaseHTTPRequestHandler):
    """Answers with the status in the path, and a proxy's page. For 0 it hangs up."""

    def do_GET(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        if status := int(self.path.split("/")[1].partition("?")[0]):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(b"<html>Please stand by</html>")

    do_POST = do_GET

    def log_message(self, *args):
        pass


@pytest.fixture
def web():
    with http.server.ThreadingHTTPServer((HOME, 0), Failing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://{HOME}:{server.server_port}"
        server.shutdown()


@pytest.fixture
def clients(web, tmp_path):
    """Each is a call that fails. One port refuses connections, and another takes them and says nothing."""
    for name in ("botocore", "grpc", "openai", "psycopg", "requests"):
        if importlib.util.find_spec(name) is None:
            pytest.skip(f"{name} is not installed")
    import botocore.config
    import botocore.session
    import grpc
    import openai
    import psycopg
    import requests
    import urllib3

    def s3(url):
        config = botocore.config.Config(retries={"max_attempts": 0}, proxies={})
        made = botocore.session.Session().create_client(
            "s3", "us-east-1", endpoint_url=url, aws_access_key_id="a", aws_secret_access_key="b", config=config
        )
        return made.list_buckets

    def chat(url):
        return openai.OpenAI(base_url=url, api_key="none", max_retries=0).models.list

    def rpc(port, seconds):
        with grpc.insecure_channel(f"{HOME}:{port}") as channel:
            channel.unary_unary("/billing/Charge")(b"", timeout=seconds)

    def unix():
        with socket.socket(socket.AF_UNIX) as it:
            it.connect(str(tmp_path / "db"))

    def tls():
        with socket.create_connection((HOME, int(web.rpartition(":")[2])), 1) as plain:
            ssl.create_default_context().wrap_socket(plain, server_hostname="localhost")

    def locked():
        with closing(sqlite3.connect(tmp_path / "a.db", timeout=0)) as second:
            second.execute("begin exclusive")

    def wrapped():
        try:
            socket.create_connection((HOME, down))
        except OSError as error:
            raise ValueError("the payment did not go through") from error

    pool = sqlalchemy.create_engine(f"sqlite:///{tmp_path}/b.db", pool_size=1, max_overflow=0, pool_timeout=0.05)
    with (
        socket.socket() as refusing,
        socket.create_server((HOME, 0), backlog=512) as silent,
        closing(sqlite3.connect(tmp_path / "a.db")) as first,
        pool.connect(),
    ):
        refusing.bind((HOME, 0))
        first.execute("begin exclusive")
        down, mute = refusing.getsockname()[1], silent.getsockname()[1]
        url = f"http://{HOME}:{down}"
        yield {
            "psycopg": lambda: psycopg.connect(host=HOME, port=down),
            "sqlalchemy": sqlalchemy.create_engine(f"postgresql+psycopg://{HOME}:{down}/db").connect,
            "full_pool": pool.connect,
            "sqlite": locked,
            "httpx": lambda: httpx.get(url),
            "httpx_slow": lambda: httpx.get(f"http://{HOME}:{mute}", timeout=0.1),
            "httpx_500": lambda: httpx.get(f"{web}/500").raise_for_status(),
            "httpx_cut": lambda: httpx.get(f"{web}/0"),
            "requests": lambda: requests.get(url),
            "requests_page": lambda: requests.get(f"{web}/502").json(),
            "json_page": lambda: json.loads(httpx.get(f"{web}/502").text),
            "urllib": lambda: urllib.request.urlopen(url),
            "urllib3": lambda: urllib3.request("GET", url),
            "http_client": lambda: urllib.request.urlopen(f"{web}/0"),
            "xmlrpc": lambda: xmlrpc.client.ServerProxy(f"{web}/500").charge(),
            "grpc": lambda: rpc(down, 5),
            "grpc_slow": lambda: rpc(mute, 0.1),
            "temporal": lambda: asyncio.run(Client.connect(f"{HOME}:{down}")),
            "socket": lambda: socket.create_connection((HOME, down)),
            "unix_socket": unix,
            "tls": tls,
            "smtp": lambda: smtplib.SMTP(HOME, mute, "localhost", timeout=0.1),
            "ftp": lambda: ftplib.FTP().connect(HOME, mute, 0.1),
            "asyncio": lambda: asyncio.run(asyncio.wait_for(asyncio.sleep(9), 0.01)),
            "aws": s3(url),
            "aws_500": s3(f"{web}/500"),
            "openai": chat(url),
            "openai_500": chat(f"{web}/500"),
            "wrapped": wrapped,
        }


async def test_each_kind_of_client_survives_an_outage_while_a_value_error_is_stopped(host, clients):
    began, kinds = {}, set()

    def calling(name, call):
        def run():
            if host.ran() > 4 and time.monotonic() - began[name] >= OUTAGE:
                return "ok"
            began.setdefault(name, time.monotonic())
            try:
                call()
            except Exception as error:
                kinds.add(type(error))
                raise
            return "it did not fail"

        return activity.defn(run, name=name)

    calls = clients | {"bug": lambda: int("twelve")}
    async with host.worker(*(calling(*pair) for pair in calls.items())):
        outcomes = await asyncio.gather(*(host.run(Each, [Call(name, backoff=3.8)]) for name in calls))
    assert dict(zip(calls, outcomes, strict=True)) == {name: ["ok"] for name in clients} | {"bug": ["WallHit"]}
    assert host.runs["bug"] == 3
    assert len(kinds - {ValueError}) >= 20


@pytest.mark.parametrize(("status", "permanent"), [(400, True), (403, True), (404, False), (429, False), (503, False)])
def test_only_a_status_that_blames_the_request_is_permanent(web, status, permanent):
    with pytest.raises(httpx.HTTPStatusError) as failed:
        httpx.get(f"{web}/{status}").raise_for_status()
    assert is_permanent(failed.value) is permanent


def test_an_application_error_is_permanent_if_it_says_so_or_names_such_a_type():
    errors = [ApplicationError("a", non_retryable=True), ApplicationError("a", type="KeyError"), ApplicationError("a")]
    assert [is_permanent(error) for error in errors] == [True, True, False]

"""What a page in a real browser can do to an agent on its reader's machine."""

import http.server
import subprocess
import threading

import pytest
from harness import TIMEOUT_S

# A plain POST needs no preflight, so the browser sends it whatever the page's origin.
PAGE = """<body><script>
const call = new XMLHttpRequest();
call.open("POST", "http://127.0.0.1:" + location.hash.slice(1) + "/sql", false);
try {
    call.send("INSERT INTO visits VALUES ('" + location.hostname + "')");
    document.body.textContent = call.responseText;
} catch (error) {
    document.body.textContent = error.name;
}
</script>"""


class Site(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(PAGE.encode())


@pytest.fixture
def site_port():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        threading.Thread(target=server.serve_forever).start()
        yield server.server_port
        server.shutdown()


@pytest.fixture
def visit(tmp_path):
    """Gives a page once it has loaded. Names under .test are loopback, and no others exist."""
    rules = "MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    return lambda url: subprocess.run(
        ["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--no-proxy-server",
         "--disable-background-networking", f"--host-resolver-rules={rules}",
         f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", url],
        capture_output=True, text=True, check=True, timeout=TIMEOUT_S).stdout


def test_only_a_page_of_a_listed_origin_runs_sql(up, site_port, visit):
    weir = up("--http-origins", f"http://friend.test:{site_port}")
    weir.sql("CREATE CTABLE visits (site text PRIMARY KEY)")
    assert "<body>NetworkError" in visit(f"http://elsewhere.test:{site_port}/#{weir.port + 2}")
    assert '"count":1' in visit(f"http://friend.test:{site_port}/#{weir.port + 2}")
    assert weir.value("SELECT string_agg(site, ',') FROM visits") == "friend.test"


def test_a_name_that_was_pointed_at_the_agent_is_refused(up, visit):
    weir = up("--http-hosts", "weir.test")
    assert "--http-hosts" in visit(f"http://elsewhere.test:{weir.port + 2}/healthz")
    assert '"status":"ok"' in visit(f"http://weir.test:{weir.port + 2}/healthz")

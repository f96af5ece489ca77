"""Real nginx with TLS on loopback, set up as the manual says."""

import os
import re
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import trustme

from tests.support.kit import wait_until
from tests.support.needs import lacking, starting

MANUAL = Path(__file__).parents[2] / "docs/sign-in.md"


@contextmanager
def behind_nginx(upstream, folder):
    """Gives the proxy's address, and the authority that signed its certificate."""
    starting("a proxy")
    if not (program := shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")):
        lacking("nginx is not installed")
    authority = trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "tls.pem")
    location = re.search(r"(?s)```nginx\n(.*?)```", MANUAL.read_text())[1].replace("http://127.0.0.1:8321", upstream)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    buffers = "".join(f"{name}_temp_path {name};" for name in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid nginx.pid; events {{}} http {{ access_log off; {buffers} server {{"
        f"listen 127.0.0.1:{port} ssl; ssl_certificate tls.pem; ssl_certificate_key tls.pem; {location} }} }}"
    )
    with subprocess.Popen([program, "-p", f"{folder}/", "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            wait_until(lambda: (folder / "nginx.pid").exists() or process.poll() is not None)
            assert process.poll() is None
            yield f"https://127.0.0.1:{port}", authority
        finally:
            process.kill()

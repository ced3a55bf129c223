"""A real nginx with TLS, which serves a daemon under a path prefix and rewrites `Host`."""

import socket
import subprocess
from contextlib import contextmanager

import trustme

from tests.support.daemons import until
from tests.support.programs import program
from tools.broker.broker import free_port

CONFIG = """
daemon off; master_process off; pid nginx.pid; events {}
http {
  access_log off; client_body_temp_path .; proxy_temp_path .;
  fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server {
    listen 127.0.0.1:%(port)s ssl; ssl_certificate own.pem; ssl_certificate_key own.pem;
    location /segments/ { proxy_pass %(url)s/; client_max_body_size 64m; }
  }
}
"""


@contextmanager
def behind_nginx(folder, url):
    port, certificate = free_port(), trustme.CA().issue_cert("localhost")
    certificate.private_key_and_cert_chain_pem.write_to_path(folder / "own.pem")
    (folder / "nginx.conf").write_text(CONFIG % {"port": port, "url": url})

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    command = [program("nginx", "/usr/sbin/nginx"), "-p", folder, "-c", "nginx.conf", "-e", "log"]
    with subprocess.Popen(command) as process:
        try:
            until(listens)
            yield f"https://localhost:{port}/segments/"
        finally:
            process.kill()

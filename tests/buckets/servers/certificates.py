"""A throwaway certificate authority, and the server certificate that it signs."""

import ssl
import subprocess
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Certificates:
    ca_file: Path
    certificate_file: Path
    key_file: Path

    def server_context(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate_file, self.key_file)
        return context


def make_certificates(folder, names="IP:127.0.0.1,DNS:localhost"):
    """Writes them into `folder`, under the file names that MinIO looks for."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    create = "openssl req -config /dev/null -x509 -days 2 -nodes -newkey ec"
    create += " -pkeyopt ec_paramgen_curve:prime256v1"
    authority = "-subj /CN=authority -keyout ca.key -out ca.crt"
    authority += " -addext basicConstraints=critical,CA:TRUE -addext keyUsage=critical,keyCertSign"
    server = "-subj /CN=server -keyout private.key -out public.crt -CA ca.crt -CAkey ca.key"
    server += f" -addext subjectAltName={names}"
    for options in (authority, server):
        subprocess.run(f"{create} {options}".split(), cwd=folder, check=True, capture_output=True)
    return Certificates(folder / "ca.crt", folder / "public.crt", folder / "private.key")

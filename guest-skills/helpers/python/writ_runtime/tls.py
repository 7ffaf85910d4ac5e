"""Stands in for `ssl`, which this interpreter lacks and every HTTP library imports.

The host makes each TLS connection and checks its certificate. So a context here only marks a request as one for
https, and nothing that is set on it can weaken that check.
"""

import enum
import sys
from typing import Any

from .network import Connection

OPENSSL_VERSION = "OpenSSL is not used: the host makes TLS connections"
OPENSSL_VERSION_INFO = (3, 0, 0, 0, 0)
OPENSSL_VERSION_NUMBER = 0x30000000
HAS_ALPN = HAS_NEVER_CHECK_COMMON_NAME = HAS_SNI = HAS_TLSv1_2 = HAS_TLSv1_3 = True
PROTOCOL_SSLv23 = PROTOCOL_TLS = 2
PROTOCOL_TLSv1, PROTOCOL_TLSv1_1, PROTOCOL_TLSv1_2 = 3, 4, 5
PROTOCOL_TLS_CLIENT, PROTOCOL_TLS_SERVER = 16, 17
OP_ALL = OP_NO_COMPRESSION = OP_NO_SSLv2 = OP_NO_SSLv3 = OP_NO_TICKET = OP_NO_TLSv1 = OP_NO_TLSv1_1 = 0
VERIFY_DEFAULT = VERIFY_X509_PARTIAL_CHAIN = VERIFY_X509_STRICT = 0

VerifyMode = enum.IntEnum("VerifyMode", "CERT_NONE CERT_OPTIONAL CERT_REQUIRED", start=0)
CERT_NONE, CERT_OPTIONAL, CERT_REQUIRED = VerifyMode
TLSVersion = enum.IntEnum("TLSVersion", "MINIMUM_SUPPORTED SSLv3 TLSv1 TLSv1_1 TLSv1_2 TLSv1_3 MAXIMUM_SUPPORTED")
Purpose = enum.Enum("Purpose", "SERVER_AUTH CLIENT_AUTH")


class SSLError(OSError):
    pass


class SSLCertVerificationError(SSLError, ValueError):
    pass


CertificateError = SSLCertVerificationError
# Libraries name these in `except` clauses and in types. None is ever made.
SSLEOFError, SSLSyscallError, SSLWantReadError, SSLWantWriteError, SSLZeroReturnError = (
    type(f"SSL{name}Error", (SSLError,), {}) for name in ["EOF", "Syscall", "WantRead", "WantWrite", "ZeroReturn"]
)
MemoryBIO, SSLObject, SSLSession, SSLSocket = (
    type(name, (), {}) for name in ["MemoryBIO", "SSLObject", "SSLSession", "SSLSocket"]
)


class SSLContext:
    check_hostname = True
    verify_mode = CERT_REQUIRED
    options = verify_flags = 0
    minimum_version = maximum_version = post_handshake_auth = None

    def __init__(self, protocol: int = PROTOCOL_TLS_CLIENT) -> None:
        self.protocol = protocol

    def _ignore(self, *_: object, **__: object) -> None:
        pass

    load_default_certs = load_verify_locations = set_alpn_protocols = set_ciphers = set_default_verify_paths = _ignore

    def load_cert_chain(self, *_: object, **__: object) -> None:
        raise SSLError("a skill cannot use a client certificate")

    def wrap_socket(self, sock: Any, *_: object, **__: object) -> Connection:
        if not isinstance(sock, Connection):
            raise SSLError("a skill has no sockets; it can make HTTP requests")
        sock.scheme = "https"
        return sock


def create_default_context(*_: object, **__: object) -> SSLContext:
    return SSLContext()


_create_default_https_context = _create_stdlib_context = _create_unverified_context = create_default_context


def install() -> None:
    sys.modules["ssl"] = sys.modules[__name__]

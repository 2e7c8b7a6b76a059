"""The `sandbox-exec` profile for macOS. It has never been run. Of two rules, the later wins."""

import msgspec

from lowtide.tools.access import Level

_BASE = """
(version 1)
(deny default)
(allow process-exec process-fork sysctl-read user-preference-read ipc-posix-sem ipc-posix-shm)
(allow signal process-info* (target same-sandbox))
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow system-socket (require-all (socket-domain AF_SYSTEM) (socket-protocol 2)))
"""
_SERVICES = (
    "com.apple.system.opendirectoryd.libinfo",  # users and groups
    "com.apple.system.opendirectoryd.membership",
    "com.apple.bsd.dirhelper",
    "com.apple.cfprefsd.agent",
    "com.apple.cfprefsd.daemon",
    "com.apple.PowerManagement.control",
    "com.apple.SystemConfiguration.configd",
    "com.apple.trustd",  # checks TLS certificates
    "com.apple.trustd.agent",
    "com.apple.ocspd",
    "com.apple.SecurityServer",
)
# A terminal that was opened inside the sandbox has the extension, and the user's own do not.
_DEVICES = """
(allow file-read-metadata)
(allow file-write-data file-ioctl (literal "/dev/null") (subpath "/dev/fd"))
(allow pseudo-tty)
(allow file-read* file-write* file-ioctl (literal "/dev/ptmx"))
(allow file-read* file-write* file-ioctl
  (require-all (regex #"^/dev/ttys[0-9]+") (extension "com.apple.sandbox.pty")))
"""
_LOOPBACK = """
(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))
"""
_NETWORK = """
(allow network* (local ip) (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup
  (global-name "com.apple.networkd") (global-name "com.apple.SystemConfiguration.DNSConfiguration"))
"""
_UNIX_SOCKETS = "(allow network* (local unix-socket) (remote unix-socket))"


def profile(zones: list[tuple[str, Level]], *, network: bool, unix_sockets: bool) -> str:
    rules = [_BASE, *(f'(allow mach-lookup (global-name "{name}"))' for name in _SERVICES)]
    for path, level in zones:
        name = msgspec.json.encode(path).decode()
        rules.append(f"({'deny' if level == 'hidden' else 'allow'} file-read* (subpath {name}))")
        rules.append(f"({'allow' if level == 'write' else 'deny'} file-write* (subpath {name}))")
        rules.append(f"(deny file-write-unlink (literal {name}))")
    rules += [_DEVICES, _NETWORK if network else _LOOPBACK]
    if unix_sockets:
        rules.append(_UNIX_SOCKETS)
    return "\n".join(rule.strip() for rule in rules)

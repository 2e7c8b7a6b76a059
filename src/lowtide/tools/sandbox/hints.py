"""Telling the model when the sandbox is why a command failed, and what would help."""

import re
from collections.abc import Iterator

from lowtide.tools.access import Access

_LEAVE = "ask with unsandboxed=true"
_READ_ONLY = re.compile(r"(?i)read-only file ?system|\bEROFS\b")
_GIT_GUARD = re.compile(
    r"\.git\b.*resource busy|could not write config file|\.git/hooks/.*ead-only"
)
_NO_ROUTE = re.compile(
    r"(?i)not resolve host|name resolution|network is unreachable|nodename nor servname"
    r"|\b(?:EAI_AGAIN|ENETUNREACH|UnknownHostException)\b"
)
_NOBODY_LISTENS = re.compile(r"(?i)connection refused|ECONNREFUSED|couldn't connect to server")
_NO_SOCKET = re.compile(r"(?i)operation not permitted|\bEPERM\b|docker\.sock")
_NOT_SIGNED = re.compile(r"failed to sign the data|Couldn't load public key")
_NO_LOGIN = re.compile(
    r"\b(?:E401|ENEEDAUTH)\b|could not read Username|Unable to locate credentials|gh auth login"
)
_NOT_THERE = re.compile(r"(?i)permission denied|no such file|\bEACCES\b|\bENOENT\b|not found")
# Whole messages of programs, and not just the words that a source file might hold.
_COMPLAINT = re.compile(
    r"(?m)^.*(?:[:\]] Read-only file system|EROFS: read-only|error code EROFS"
    r"|error: could not write config file|: Could not resolve host|getaddrinfo EAI_AGAIN"
    r"|[:\]] Temporary failure in name resolution|curl: \(7\) |connect ECONNREFUSED).*$"
)


def complaints(output: str) -> str:
    """The lines that show a failure though the status was 0, as it is after `| tail`."""
    return "\n".join(_COMPLAINT.findall(output))


def for_failure(
    command: str, output: str, *, access: Access, proxied: bool, unix_sockets: bool
) -> Iterator[str]:
    """`output` is the end of what the command wrote."""
    if _NOT_SIGNED.search(output):
        yield f"The sandbox hides the user's signing keys. To sign, {_LEAVE}."
    elif _GIT_GUARD.search(output):
        yield f"The sandbox guards .git, its hooks and its config. Use `git -c`, or {_LEAVE}."
    elif _READ_ONLY.search(output):
        if access.level(access.workspace) == "write":
            yield (
                "The sandbox writes only in the workspace, $TMPDIR and its own caches. Write "
                f"there, or {_LEAVE}. The user can add folders: `writable` in the row permissions."
            )
        else:
            yield f"The workspace is read-only for commands now. Write in $TMPDIR, or {_LEAVE}."
    if proxied and _NO_ROUTE.search(output):
        yield (
            "The sandbox has no DNS and no direct network, only the proxy in $HTTPS_PROXY, which "
            f"this program did not use. Point it there, use an https URL and not ssh, or {_LEAVE}."
        )
    elif proxied and _NOBODY_LISTENS.search(output):
        yield (
            "The sandbox's localhost has only the servers that your jobs run. For one on the "
            f"user's machine, they can give --allow-host localhost:PORT, or you can {_LEAVE}."
        )
    if not unix_sockets and _NO_SOCKET.search(output):
        yield f"The sandbox allows no privilege or Unix socket (Docker's). If needed, {_LEAVE}."
    if _NO_LOGIN.search(output):
        yield (
            f"The sandbox hides the user's log-ins. You can {_LEAVE}, or they can list the file "
            "under `readable` in the row permissions."
        )
    elif _NOT_THERE.search(output):
        for path in access.credentials:
            if path.rpartition("/")[2] in re.split(r"[^\w.-]+", f"{command} {output}"):
                yield f"The sandbox hides {path}, which holds credentials. If needed, {_LEAVE}."

"""The system-call filter that keeps a sandbox away from the host's sockets.

A read-only mount does not stop a connection to a Unix socket, and Docker's or systemd's would run
anything outside the sandbox. A network namespace does not cover a virtual machine's vsock either.
"""

import errno
import os
import socket
import struct

# The audit code of each machine, and its numbers for socket and socketpair.
_MACHINES = {"x86_64": (0xC000003E, 41, 53), "aarch64": (0xC00000B7, 198, 199)}
_IO_URING_SETUP = 425  # a ring makes sockets without the system call
_X32 = 0x40000000  # a second set of numbers for the same calls
_AF_VSOCK = 40

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER, _MACHINE, _FIRST_ARGUMENT, _SECOND_ARGUMENT = 0, 4, 16, 24
_ALLOW, _REFUSE = 0x7FFF0000, 0x00050000 | errno.EPERM


def socket_filter() -> bytes:
    """A classic BPF program, or nothing on a machine whose numbers we lack."""
    if not (known := _MACHINES.get(os.uname().machine)):
        return b""
    machine, make_socket, make_pair = known
    # An instruction, its operand, and where to go if it holds and if not. None is the next one.
    steps = [
        (_LOAD, _MACHINE, None, None),
        (_IF_EQUAL, machine, None, "refuse"),
        (_LOAD, _NUMBER, None, None),
        (_IF_AT_LEAST, _X32, "refuse", None),
        (_IF_EQUAL, _IO_URING_SETUP, "refuse", None),
        (_IF_EQUAL, make_pair, "pair", None),
        (_IF_EQUAL, make_socket, None, "allow"),
        (_LOAD, _FIRST_ARGUMENT, None, None),
        (_IF_EQUAL, socket.AF_UNIX, "refuse", None),
        (_IF_EQUAL, _AF_VSOCK, "refuse", "allow"),
    ]
    labels = {"pair": len(steps)}
    steps += [  # one end of a datagram pair could be pointed at any socket
        (_LOAD, _SECOND_ARGUMENT, None, None),
        (_AND, 0xF, None, None),
        (_IF_EQUAL, socket.SOCK_STREAM, "allow", None),
        (_IF_EQUAL, socket.SOCK_SEQPACKET, "allow", "refuse"),
    ]
    labels |= {"allow": len(steps), "refuse": len(steps) + 1}
    steps += [(_RETURN, _ALLOW, None, None), (_RETURN, _REFUSE, None, None)]
    return b"".join(
        struct.pack("HBBI", code, *(labels[to] - at - 1 if to else 0 for to in jumps), operand)
        for at, (code, operand, *jumps) in enumerate(steps)
    )

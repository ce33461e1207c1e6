"""Runs a real farm client, and ends it before it resolves, binds or connects to any address but 127.0.0.1.

Arguments: MODULE:FUNCTION ARGUMENT...
"""

import os
import pkgutil
import sys

_HOST_GETTERS = {
    **dict.fromkeys(("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"), lambda host, *_: host),
    **dict.fromkeys(("socket.bind", "socket.connect", "socket.sendto"), lambda _, address: address[0]),
}


def require_loopback(event, arguments):
    # urllib3 binds ::1 on import, to detect IPv6.
    if event in _HOST_GETTERS and (host := _HOST_GETTERS[event](*arguments)) not in ("127.0.0.1", "::1"):
        print(f"{event} for {host!r}, which is not loopback", file=sys.stderr, flush=True)
        # The clients catch and ignore the errors of optional requests.
        os._exit(99)


if __name__ == "__main__":
    sys.addaudithook(require_loopback)
    sys.exit(pkgutil.resolve_name(sys.argv.pop(1))())

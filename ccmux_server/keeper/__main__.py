"""usage: python -m ccmux_server.keeper SOCKET_PATH SERVER_FD"""

import os
import socket
import sys

from ccmux.base.paths import Paths
from ccmux_server.keeper.keeper import Keeper
from ccmux_server.system import calls, health

calls.detach()
calls.raise_descriptor_limit()
health.start_logging(Paths().keeper_log)
os.set_inheritable(int(sys.argv[2]), False)
Keeper(sys.argv[1], socket.socket(fileno=int(sys.argv[2]))).run()

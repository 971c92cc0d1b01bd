"""usage: python -m ccmux_server.keeper SOCKET_PATH SERVER_FD"""

import os
import socket
import sys

from ccmux_server.keeper.keeper import Keeper
from ccmux_server.system import calls

calls.detach()
calls.raise_descriptor_limit()
os.set_inheritable(int(sys.argv[2]), False)
Keeper(sys.argv[1], socket.socket(fileno=int(sys.argv[2]))).run()

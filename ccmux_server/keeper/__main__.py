"""usage: python -m ccmux_server.keeper SOCKET_PATH SERVER_FD"""

import os
import socket
import sys

from ccmux_server import system
from ccmux_server.keeper.keeper import Keeper

system.detach()
system.raise_descriptor_limit()
os.set_inheritable(int(sys.argv[2]), False)
Keeper(sys.argv[1], socket.socket(fileno=int(sys.argv[2]))).run()

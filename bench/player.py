"""usage: player.py SCRIPT SKIP MARKS    Plays a prepared recording for ever, the first SKIP seconds at once.

It writes the time to MARKS just before each write that completes a dialog.
"""

import marshal
import os
import sys
import time
import tty

with open(sys.argv[1], "rb") as file:
    script = marshal.load(file)
marks = os.open(sys.argv[3], os.O_WRONLY | os.O_CREAT | os.O_APPEND)
tty.setraw(0)
start = time.monotonic() - float(sys.argv[2])
while True:
    for at, data, marked in script:
        if (early := start + at - time.monotonic()) > 0:
            time.sleep(early)
        if marked and early > -0.5:
            os.write(marks, b"%f\n" % time.monotonic())
        while data:
            data = data[os.write(1, data) :]
    start = time.monotonic()
    os.write(1, b"\x1bc")

"""Each session's driver, made when it is first needed."""

from weakref import WeakKeyDictionary

import trio

from ccmux_server.driving.control import SessionControl
from ccmux_server.driving.driver import Driver
from ccmux_server.sessions.session import Session

_DRIVERS: WeakKeyDictionary[Session, Driver] = WeakKeyDictionary()


def driver_at(seat: SessionControl, nursery: trio.Nursery) -> Driver:
    if (driver := _DRIVERS.get(seat.session)) is None or driver.pid != seat.program.pid:
        driver = _DRIVERS[seat.session] = Driver(nursery, seat)
    return driver


def being_interrupted(session: Session) -> bool:
    return session in _DRIVERS and _DRIVERS[session].interrupting

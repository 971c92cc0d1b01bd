"""Checks whether logging out would end every session."""

import configparser
import glob
import os
import re

from ccmux_client.commands.doctor.finding import Finding, fault, ok

# The lowest precedence first.
_FOLDERS = ("usr/lib/systemd", "usr/local/lib/systemd", "run/systemd", "etc/systemd")
_LISTS = ("KillOnlyUsers", "KillExcludeUsers")
_SETTING = re.compile(r"^[ \t]*(#?)(KillUserProcesses|KillOnlyUsers|KillExcludeUsers)[ \t]*=(.*)$", re.M)


def check_logind(user: str, root: str = "/") -> Finding:
    if not os.path.isdir(os.path.join(root, "run/systemd/system")):
        return ok("logout", "systemd does not run here, so sessions outlive a logout")
    settings = _settings(root)
    only, excluded = settings.get("KillOnlyUsers", "").split(), settings.get("KillExcludeUsers", "root").split()
    enabled = configparser.ConfigParser.BOOLEAN_STATES.get(settings.get("KillUserProcesses", "").lower(), False)
    if user in excluded or not (user in only if only else enabled):
        return ok("logout", "logind leaves sessions running")
    return fault(
        "logout",
        "logind ends your processes at logout (KillUserProcesses); set KillUserProcesses=no in logind.conf, or run"
        " `loginctl enable-linger` and start ccmux with `systemd-run --user --scope ccmux server start`",
    )


def _settings(root: str) -> dict[str, str]:
    folders = [os.path.join(root, folder) for folder in _FOLDERS]
    main = [path for folder in folders if os.path.exists(path := f"{folder}/logind.conf")][-1:]
    found = (path for folder in folders for path in glob.glob(f"{glob.escape(folder)}/logind.conf.d/*.conf"))
    drop_ins = {os.path.basename(path): path for path in found}
    settings: dict[str, str] = {}
    for path in (*main, *(drop_ins[name] for name in sorted(drop_ins))):
        try:
            with open(path, errors="replace") as file:
                text = file.read()
        except OSError:
            continue
        for commented, key, value in _SETTING.findall(text):
            if not commented:
                earlier = settings.get(key, "") if key in _LISTS and value.strip() else ""
                settings[key] = f"{earlier} {value}".strip()
            elif path in main and key not in _LISTS:  # the stock file's comments show what was compiled in
                settings.setdefault(key, value.strip())
    return settings

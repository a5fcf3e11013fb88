"""Replace PyInstaller's hook, to omit unused Qt plugins before their libraries, such as GTK, are collected."""

import re
from pathlib import Path

from PyInstaller.utils.hooks.qt import add_qt6_dependencies

UNUSED_PLUGIN_PATTERN = re.compile("eglfs|evdev|gtk3|linuxfb|minimal|pdf|tuiotouch|virtualkeyboard|vkkhr|vnc")

hiddenimports, binaries, datas = add_qt6_dependencies(__file__)
binaries = [entry for entry in binaries if not UNUSED_PLUGIN_PATTERN.search(Path(entry[0]).name)]

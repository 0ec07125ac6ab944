"""What marks a module as a plugin."""

import pluggy

API_VERSION = 1
"""A plugin module may set FITKIT_API_VERSION; it is refused if that differs from this."""

hookimpl = pluggy.HookimplMarker("fitkit")

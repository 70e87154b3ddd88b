"""Says which of a lock's install scripts may run once the lock is accepted."""

from etdi.core.config import Settings
from etdi.features.pinning.rules import CodePin


def allowed_scripts(settings: Settings, pin: CodePin) -> list[str]:
    """Return the packages, as `name@version`, whose scripts run when the accepted `pin` is installed."""
    if settings.install_scripts is None:
        return [] if settings.sandbox else pin.scripts  # a script would run outside the sandbox, so it must be named
    return [script for script in pin.scripts if script.rpartition("@")[0] in settings.install_scripts]

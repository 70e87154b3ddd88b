"""The console's review as one page with no script, for a host to show in a sandboxed frame of its own."""

from collections.abc import Collection, Mapping
from importlib.resources import files

from markupsafe import Markup

from etdi.review.translation import Language
from etdi.store.audit import Filter
from etdi.store.home import Home
from etdi.ui.console import markup
from etdi.ui.console.views import AUDIT_RECORDS, OverviewPage


def render(
    home: Home,
    host: str = "dsh",
    language: Language = "en",
    public_names: Mapping[tuple[str, str], str] = {},
    registry_only: Collection[str] = (),
) -> tuple[str, str]:
    """Return the page for the servers of `host`, and the fingerprint of all that it shows.

    `public_names` maps a server and a raw tool name to the name that the host gives the model. `registry_only` names
    the servers that etdi does not wrap, and knows only from the host's registry of tools.
    """
    overview_page = OverviewPage(home, host, public_names, registry_only)
    configured = [name for name, settings in overview_page.overview.config.servers.items() if settings.host == host]
    names = tuple({*overview_page.overview.states, *configured})
    records = home.audit.newest(AUDIT_RECORDS, Filter({"server": names})) if names else []
    style = Markup(files("etdi.ui.console").joinpath("static", "content.css").read_text("utf-8"))
    return markup.render(
        "embedded", language, overview_page=overview_page, records=records, style=style
    ), overview_page.fingerprint

"""What `etdi status` says about policy."""

from etdi.core.errors import ConfigError
from etdi.core.jsontext import Object
from etdi.features.policy.engines import NEEDS_POLICY, Engines
from etdi.store.home import Home


def describe(home: Home) -> Object:
    """`problem` says why policy denies calls. No service is asked, and with no policy file Cedar is not imported."""
    config, in_force, problem = home.config(), True, None
    policy, strict = config.policy, "strict" in config.profiles
    if policy.engine == "cedar":
        try:
            in_force = Engines(home.path, policy).current() is not None
        except ConfigError as error:
            problem = str(error)
    return {
        "in_force": in_force,
        "engine": policy.engine,
        "dry_run": policy.dry_run and config.profiles != {"strict"},
        "dry_run_ignored": policy.dry_run and strict,  # both hold where only some servers are strict
        "signature_required": bool(policy.signed_by),
        "problem": NEEDS_POLICY if strict and not in_force else problem,
    }

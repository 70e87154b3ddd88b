"""Describes the policy for `etdi status`."""

from etdi.core.errors import ConfigError
from etdi.core.jsontext import Object
from etdi.features.policy.engines import NEEDS_POLICY, EngineLoader
from etdi.store.home import Home


def describe(home: Home) -> Object:
    """Describe the policy without asking any service. `problem` says why it denies every call, if it does."""
    config, in_force, problem = home.config(), True, None
    policy, strict = config.policy, "strict" in config.profiles
    if policy.engine == "cedar":
        try:
            in_force = EngineLoader(home.path, policy).current() is not None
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

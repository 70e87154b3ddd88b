"""etdi inside another program: a provider's server, or an application's client."""

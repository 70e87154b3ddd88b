"""The token formats that vendors mark with a prefix.

Most prefixes and lengths are as the rules of gitleaks (https://github.com/gitleaks/gitleaks, MIT licence) record them.
Most lengths are lower bounds here, because vendors lengthen their tokens.
"""

from typing import NamedTuple


class TokenFormat(NamedTuple):
    """A kind of token."""

    kind: str
    prefixes: str  # with spaces between them
    body: str  # the pattern of what follows a prefix


_PLAIN = "[A-Za-z0-9]"
_URL_SAFE = "[A-Za-z0-9_-]"
_BASE64 = "[A-Za-z0-9+/]"
_HEX = "[0-9a-fA-F]"
_STARTS_WORD = r"(?:(?<![A-Za-z]...)|(?<=\dm...))"  # for a prefix of three characters; a terminal colour ends in `m`

FORMATS = (
    TokenFormat("a JSON Web Token", "eyJ", rf"{_URL_SAFE}{{14,4096}}+\.eyJ{_URL_SAFE}{{4,16384}}+\.{_URL_SAFE}{{16,}}"),
    TokenFormat("a GitHub token", "ghp_ gho_ ghu_ ghs_ ghr_", rf"{_PLAIN}{{36,}}"),
    TokenFormat("a GitHub token", "github_pat_", r"\w{60,}"),
    TokenFormat(
        "a GitLab token",
        "glpat- gldt- glrt- glptt- glft- gloas- glsoat- glcbt- glagent- glimt-",
        rf"{_URL_SAFE}{{20,}}(?:\.[0-9a-z]{{2}}\.?[0-9a-z]{{7,9}}\b)?",
    ),
    TokenFormat("an AWS access key", "AKIA ASIA ABIA ACCA", r"[A-Z0-9]{16}(?![A-Z0-9])"),
    TokenFormat("an Amazon Bedrock key", "ABSK", rf"{_BASE64}{{109,269}}+(?!{_BASE64})=*"),
    TokenFormat("a Google API key", "AIza", rf"{_URL_SAFE}{{35}}(?!{_PLAIN}{{4}})"),
    TokenFormat("a Google OAuth secret", "GOCSPX-", rf"{_URL_SAFE}{{28,}}"),
    TokenFormat("a Google access token", "ya29.", rf"(?:[a-z]\.)?{_URL_SAFE}{{40,}}"),
    TokenFormat("an Anthropic key", "sk-ant-", rf"{_URL_SAFE}{{32,}}"),
    TokenFormat("an OpenAI key", "sk-proj- sk-svcacct- sk-admin-", rf"{_URL_SAFE}{{32,}}"),
    TokenFormat("an OpenRouter key", "sk-or-v1-", rf"{_HEX}{{64}}"),
    TokenFormat("an API key", "sk-", rf"{_STARTS_WORD}{_PLAIN}{{32,}}"),
    TokenFormat("a Groq key", "gsk_", rf"{_PLAIN}{{48,}}"),
    TokenFormat("a Perplexity key", "pplx-", rf"{_PLAIN}{{48,}}"),
    TokenFormat("a Hugging Face token", "hf_", rf"{_STARTS_WORD}{_PLAIN}{{34,40}}\b"),
    TokenFormat("a Slack token", "xoxb- xoxp- xoxa- xoxr- xoxs- xoxe- xoxc- xapp-", r"\d[A-Za-z0-9-]{20,}"),
    TokenFormat("a Slack webhook", "/services/T", rf"[A-Z0-9]{{8,12}}/B[A-Z0-9]{{8,12}}/{_PLAIN}{{24}}"),
    TokenFormat("a Stripe key", "sk_live_ sk_test_ rk_live_ rk_test_", rf"{_PLAIN}{{20,}}"),
    TokenFormat("a webhook secret", "whsec_", rf"{_BASE64}{{32,}}"),
    TokenFormat("an npm token", "npm_", rf"{_PLAIN}{{36,}}"),
    TokenFormat("a PyPI token", "pypi-AgE", rf"{_URL_SAFE}{{50,}}"),
    TokenFormat("a RubyGems key", "rubygems_", rf"{_HEX}{{48}}"),
    TokenFormat("a Docker token", "dckr_pat_", rf"{_URL_SAFE}{{27,}}"),
    TokenFormat("a SendGrid key", "SG.", rf"{_URL_SAFE}{{22}}\.{_URL_SAFE}{{43}}"),
    TokenFormat("a Shopify token", "shpat_ shpca_ shppa_ shpss_", rf"{_HEX}{{32}}"),
    TokenFormat("a DigitalOcean token", "dop_v1_ doo_v1_ dor_v1_", rf"{_HEX}{{64}}"),
    TokenFormat("a Databricks token", "dapi", rf"{_HEX}{{32}}\b"),
    TokenFormat("a Doppler token", "dp.pt.", rf"{_PLAIN}{{43}}"),
    TokenFormat("a Grafana token", "glsa_", rf"{_PLAIN}{{32}}_{_HEX}{{8}}"),
    TokenFormat("a Heroku key", "HRKU-", rf"{_URL_SAFE}{{36,}}"),
    TokenFormat("a Linear key", "lin_api_", rf"{_PLAIN}{{40,}}"),
    TokenFormat("a Notion token", "ntn_", rf"{_PLAIN}{{46,}}"),
    TokenFormat("a PlanetScale credential", "pscale_tkn_ pscale_pw_ pscale_oauth_", rf"{_URL_SAFE}{{32,}}"),
    TokenFormat("a Postman key", "PMAK-", rf"{_HEX}{{24}}-{_HEX}{{34}}"),
    TokenFormat("a Pulumi token", "pul-", rf"{_HEX}{{40}}"),
    TokenFormat("a Sentry token", "sntryu_ sntrys_", r"[\w+/=]{64,}"),
    TokenFormat("a Vault token", "hvs. hvb.", rf"{_URL_SAFE}{{24,}}"),
    TokenFormat("a 1Password token", "ops_eyJ", r"[\w+/-]{250,}=*"),
    TokenFormat("an age private key", "AGE-SECRET-KEY-1", r"[A-Z0-9]{58}"),
)

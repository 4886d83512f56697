"""The files that hold secrets as a rule, by their names."""

from fnmatch import fnmatch

SECRETS = (
    *(".env", ".env.*", "*.env", ".envrc", ".netrc", ".npmrc", ".pypirc", ".pgpass", ".git-credentials"),
    *("*.key", "*.pem", "*.p12", "*.pfx", "*.jks", "id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*"),
    *(".ssh", ".aws", ".gnupg"),
)


def holds_secrets(path: str) -> bool:
    return any(fnmatch(part, name) for part in path.split("/") for name in SECRETS)

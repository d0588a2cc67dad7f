"""A user's logins to registries."""

from sandward.wire.errors import Reason, Refusal


def login_for(host: str) -> tuple[str, str] | None:
    """From this user's Docker credential file, or the helper that it names."""
    import docker.auth  # Slow to import, and needed only for a pull.

    try:
        found = docker.auth.load_config().resolve_authconfig(host) or {}
    except (docker.errors.DockerException, ValueError, AttributeError) as error:
        raise Refusal(Reason.LOGIN_REFUSED, f"Docker's credential file can't be used: {error}") from None
    login = {name.lower(): value for name, value in found.items()}
    return (login["username"], login["password"]) if login.get("username") and login.get("password") else None

"""A bot's settings, from a YAML file, and its secrets, from the environment."""

import hashlib
import os
import re
from pathlib import Path
from typing import Annotated

import pydantic
from pydantic import AfterValidator, Field

from sandward.wire.config_types import ExistingPath, Seconds, Section, Size, describe_problems
from sandward.wire.documents import read_document
from sandward.wire.errors import Reason, Refusal, field_refusal


def _url(value: str) -> str:
    if not re.fullmatch(r"https://[^\s/]+\S*|http://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?(/\S*)?", value):
        raise ValueError("must begin with https://, unless it is on this machine")
    return value


def _address(value: str) -> str:
    if not (match := re.fullmatch(r"\S+:([0-9]{1,5})", value)) or not 0 < int(match[1]) < 65536:
        raise ValueError("must be HOST:PORT")
    return value


Url = Annotated[str, AfterValidator(_url)]
Id = Annotated[str, Field(min_length=1)]


class _Section(Section, coerce_numbers_to_str=True, str_strip_whitespace=True):
    pass


class OperatorsConfig(_Section):
    chat: Id
    users: Annotated[list[Id], Field(min_length=1)]
    topic: Annotated[str, Field(pattern="^([1-9][0-9]*)?$")] = ""
    remind_after: Annotated[Seconds, Field(ge=1)] | None = None
    console_url: Url | None = None


class WebhookConfig(_Section):
    url: Url
    listen: Annotated[str, AfterValidator(_address)]


class BotConfig(_Section):
    name: Annotated[str, Field(pattern="^[A-Za-z0-9_-]{1,32}$")]
    gateway: Id = "127.0.0.1:7480"
    api_url: Url | None = None
    users: list[Id] = []
    chats: list[Id] = []
    public: bool = False
    messages_per_minute: Annotated[int, Field(ge=1)] = 20
    max_file_bytes: Annotated[Size, Field(ge=1, le=256 * 2**20)] = 20 * 2**20
    operators: OperatorsConfig | None = None
    chain: str = ""
    agent_id: str = ""
    profile: str = ""
    markdown: bool = False
    mentions_only: bool = False
    show_steps: bool = False
    metrics_listen: Annotated[str, AfterValidator(_address)] | None = None
    webhook: WebhookConfig | None = None
    ca_file: ExistingPath | None = None

    def admits(self, user: str, chat: str) -> bool:
        return self.public or user in self.users or chat in self.chats

    def is_operators_chat(self, chat: str) -> bool:
        return self.operators is not None and chat == self.operators.chat

    def qualified(self, platform_id: str) -> str:
        """A chat or a person as Sandward knows them: two platforms may use the same number."""
        return f"{self.name}:{platform_id}"

    def own_chat(self, qualified: str) -> str:
        """The reverse of `qualified`; empty for an id that is not this bot's."""
        name, _, platform_id = qualified.partition(":")
        return platform_id if name == self.name else ""

    def request_id(self, account: str, event_id: str) -> str:
        return self.qualified(hashlib.sha256(f"{account}\n{event_id}".encode()).hexdigest())


def load_config(platform: str, path: Path) -> BotConfig:
    try:
        document = read_document(path)
        config = BotConfig.model_validate({**document, "name": document.get("name") or platform})
    except pydantic.ValidationError as error:
        raise Refusal(Reason.INVALID_FIELD, f"{path}: {describe_problems(error)}") from None
    except ValueError as error:
        raise Refusal(Reason.INVALID_FIELD, str(error)) from None
    if problem := _problem(platform, config):
        raise Refusal(Reason.INVALID_FIELD, f"{path}: {problem}")
    return config


def _problem(platform: str, config: BotConfig) -> str:
    if not (config.users or config.chats or config.public or config.operators):
        return "nobody may use the bot; set users, chats or public"
    for key in ("webhook", "ca_file"):
        if getattr(config, key) and platform != "max":
            return f"{key}: is only for MAX"
    if config.operators and config.operators.topic and platform != "telegram":
        return "operators.topic: is only for Telegram"
    if platform == "matrix" and not config.api_url:
        return "api_url: is required; give the homeserver's URL"
    users, chats = config.users, config.chats
    if config.operators:
        users, chats = [*users, *config.operators.users], [*chats, config.operators.chat]
    forms = [(users, r"@\S+:\S+", "@ann:example.org"), (chats, r"!\S+", "!aBcD:example.org")]
    for ids, form, example in forms if platform == "matrix" else [(users + chats, "-?[1-9][0-9]*", "12345")]:
        for each in ids:
            if not re.fullmatch(form, each):
                return f"{each!r} is not an id such as {example}"
    return ""


def secret(variable: str) -> str:
    """Each variable's name is one whose value the log leaves out."""
    if not (value := os.environ.get(variable, "").strip()):
        raise field_refusal(variable, "is not set")
    if not re.fullmatch("[!-~]+", value):
        raise field_refusal(variable, "holds a space or a character that is not ASCII")
    return value

"""One call of an OpenAI-compatible endpoint."""

import json
import math
import os
import re
from collections.abc import Mapping
from typing import Any

import openai
from openai.types.chat.completion_create_params import CompletionCreateParamsBase

from sandward.handlers.functions import Task
from sandward.handlers.model.errors import Cause, ProviderError, cause_of
from sandward.handlers.model.replies import Reply, reply_of
from sandward.handlers.model.spans import CallRecorder
from sandward.wire.errors import field_refusal
from sandward.wire.telemetry import Providers
from sandward.wire.text import whole

_MAX_RETRY_SECONDS = 3600
_MAX_ERROR_CHARACTERS = 2000


class Provider:
    def __init__(self, settings: Mapping[str, Any], telemetry: Providers) -> None:
        self._key = os.environ.get(settings["api_key_env"], "").strip()
        if settings["api_key_env"] and not self._key:
            raise field_refusal("api_key_env", f"{settings['api_key_env']} is not set")
        # Many servers ignore a field that they don't know, and with it a slip of the pen.
        for name in settings["parameters"].keys() - CompletionCreateParamsBase.__annotations__.keys():
            raise field_refusal(
                "parameters", f"OpenAI's API has no {name!r}; a provider's own fields go in extra_body"
            )
        self._model, self._body = settings["model"], settings["parameters"] | settings["extra_body"]
        # Its own retries would spend the attempt's time on a quota, and the attempt has its own timeout.
        self._client = openai.AsyncOpenAI(
            base_url=settings["base_url"],
            api_key=self._key or "none",
            max_retries=0,
            timeout=openai.Timeout(None, connect=5),
        )
        self._recorder = CallRecorder(telemetry, settings["base_url"], self._model, self._body)

    async def ask(self, task: Task, messages: list[Any], tools: list[Any], position: int) -> Reply:
        """Raises ProviderError."""
        with self._recorder.call(task) as completed:
            try:
                response = await self._client.chat.completions.with_raw_response.create(
                    model=self._model, messages=messages, tools=tools, extra_body=self._body
                )
                completion = _parsed(response.content)
            except openai.APIStatusError as error:
                after = error.response.headers.get("retry-after", "")
                raise self._error(error.status_code, error.response.text, after) from None
            except (openai.APIError, ValueError, RecursionError) as error:
                raise ProviderError(Cause.SERVER_FAILED, str(error)) from None
            if isinstance(completion, dict):
                completed(completion)
                # A router that has already sent its 200 reports its upstream's error in the body.
                if (problem := completion.get("error")) and not completion.get("choices"):
                    code = problem.get("code") if isinstance(problem, dict) else None
                    raise self._error(code if isinstance(code, int) else 500, json.dumps(problem))
            return reply_of(completion, position)

    def _error(self, status: int, text: str, after: str = "") -> ProviderError:
        seconds = min(float(after), _MAX_RETRY_SECONDS) if re.fullmatch(r"[0-9]+(\.[0-9]+)?", after) else None
        shown = text.replace(self._key, "[secret]") if self._key else text
        return ProviderError(cause_of(status, text), shown[:_MAX_ERROR_CHARACTERS], status, seconds)


def _parsed(body: bytes) -> Any:
    """Less what could not be saved or sent back: half a character, and numbers that JSON lacks."""
    data = json.loads(
        body.decode(errors="replace"),
        parse_constant=lambda _: None,
        parse_float=lambda text: float(text) if math.isfinite(float(text)) else None,
    )
    return json.loads(whole(json.dumps(data, ensure_ascii=False)))

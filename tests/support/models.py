"""A scripted OpenAI-compatible server, as strict about a history as the strictest providers."""

import contextlib
import http.server
import json
import re
import threading
from dataclasses import dataclass

KEY = "model-secret"


@dataclass
class Answer:
    status: int
    body: object


def refusal(status, message, code=None):
    return Answer(status, {"error": {"message": message, "code": code}})


def ending(step, reason):
    """`step` is a text or a message."""
    message = {"role": "assistant", "content": step} if isinstance(step, str) else step
    choice, usage = (
        {"message": message, "finish_reason": reason},
        {"prompt_tokens": 7, "completion_tokens": 3},
    )
    return Answer(200, {"id": "r1", "model": "m-1", "choices": [choice], "usage": usage})


def calls(*functions):
    listed = [
        {"id": f"c{n}", "type": "function", "function": {"name": name, "arguments": text}}
        for n, (name, text) in enumerate(functions)
    ]
    return {"role": "assistant", "content": None, "tool_calls": listed}


def shell(command):
    return calls(("shell", json.dumps({"command": command})))


def flaw_in(messages):
    waiting = []
    for message in messages:
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                return "a result follows no call"
            waiting.remove(message["tool_call_id"])
        elif waiting or message.get("tool_calls") == []:
            return "a call has no result"
        for call in message.get("tool_calls", ()):
            try:
                is_object = isinstance(json.loads(call["function"]["arguments"], parse_constant=int), dict)
            except ValueError:
                is_object = False
            if not (is_object and re.fullmatch(r"[\w-]+", call["function"]["name"])) or call["id"] in waiting:
                return "a call is invalid"
            waiting.append(call["id"])
    return "a call has no result" if waiting else None


class Model(http.server.ThreadingHTTPServer):
    """Each step of `script` is an Answer, a text, a message or an HTTP status."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Endpoint)
        self.reset()

    def reset(self):
        self.script, self.requests = [], []
        # Given a request's messages, it may answer in place of the script.
        self.judge = lambda messages: None

    def told(self):
        return [message["content"] for message in self.requests[-1]["messages"] if message["role"] == "tool"]

    def agent(self, **settings):
        url = f"http://127.0.0.1:{self.server_port}"
        return {"kind": "model", "base_url": url, "model": "m", "api_key_env": "MODEL_KEY", **settings}

    def answer(self, request):
        self.requests.append(request)
        if flaw := flaw_in(request["messages"]):
            return refusal(400, flaw)
        step = self.judge(request["messages"]) or self.script.pop(0)
        if isinstance(step, int):
            return refusal(step, "scripted")
        return step if isinstance(step, Answer) else ending(step, "stop")


class Endpoint(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        assert self.headers["authorization"] == f"Bearer {KEY}"
        answer = self.server.answer(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        self.send_response(answer.status)
        self.send_header("content-type", "application/json")
        self.send_header("retry-after", "0.1")
        self.end_headers()
        self.wfile.write(json.dumps(answer.body).encode())

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def scripted_model():
    with Model() as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield server
        finally:
            server.shutdown()


ENVIRONMENT = {"MODEL_KEY": KEY, "NO_PROXY": "*"}

import http.client
import json
from urllib.parse import quote

import pytest


class Http:
    def __init__(self, master, token=None, root="/api/v1"):
        self.master, self.token, self.root = master, token or master.token, root

    def open(self, verb, path, body=None, **headers):
        self.connection = http.client.HTTPConnection(self.master.gateway, timeout=60)
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        body = json.dumps(body) if isinstance(body, dict) else body
        self.connection.request(
            verb, self.root + path, body, {"authorization": f"Bearer {self.token}"} | headers
        )
        return self.connection.getresponse()

    def __call__(self, verb, path, body=None, **headers):
        response = self.open(verb, path, body, **headers)
        return response.status, json.load(response)

    def refusal(self, *request, **headers):
        status, body = self(*request, **headers)
        assert body["error"]["code"] == status
        return status, body["error"]["details"][0]["reason"], body["error"]["message"]

    def events(self, *request, **headers):
        response = self.open(*request, **headers)
        assert response.getheader("content-type") == "text/event-stream", response.read()
        event = {}
        for line in response:
            name, _, value = line.decode().strip().partition(": ")
            if value:
                event[name] = json.loads(value) if name == "data" else value
            elif event:
                yield event
                event = {}

    def create(self, chat, **fields):
        """The same, for the new sandbox's agent."""
        status, created = self("POST", "/create", {"chat_id": chat, **fields})
        assert status == 200, created
        return Http(self.master, created["lease"]["token"], f"{self.root}/sandboxes/{quote(chat, safe='')}")


@pytest.fixture
def master(shared_master, backend):
    return shared_master(backend, gateway=True)


@pytest.fixture
def api(master):
    return Http(master)


@pytest.fixture
def agent(api, chat):
    return api.create(chat)

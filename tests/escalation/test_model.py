"""The `model` agent against what real providers do, on a scripted server and real sandboxes."""

import json
import threading

import pydantic
import pytest

from master_service.adapter.escalation.config import ChainAgentConfig
from sandward.handlers import Task
from sandward.handlers.model.conversation import Conversation
from sandward.handlers.model.errors import Cause, cause_of
from sandward.handlers.model.prompt import Prompt, size_of
from sandward.handlers.model.provider import Provider
from sandward.wire.errors import Refusal
from sandward.wire.telemetry import Providers
from tests.conftest import serving
from tests.support.calls import sh
from tests.support.models import ENVIRONMENT, Answer, calls, ending, flaw_in, refusal, scripted_model, shell
from tests.support.processes import eventually


@pytest.fixture(scope="module")
def running():
    with scripted_model() as model:
        tuned = model.agent(
            parameters={"temperature": 0, "stop": ["END"]},
            extra_body={"top_k": 5, "thinking": {"type": "enabled", "budget": None}},
            context_characters=5000,
        )
        escalation = {
            "agents": {
                "a": model.agent(max_attempts=2, backoff=0.01),
                "tuned": tuned,
                "echo": {
                    "kind": "command",
                    "argv": ["sh", "-c", "grep -F '\"hand_back\"'"],
                    "max_attempts": 1,
                },
            },
            "chains": {"default": ["a"], "tuned": ["tuned"], "echo": ["echo"]},
        }
        with serving({"escalation": escalation}, gated=True, env=ENVIRONMENT) as master:
            yield master, model


@pytest.fixture
def master(running):
    return running[0]


@pytest.fixture
def model(running):
    running[1].reset()
    return running[1]


@pytest.fixture
def ask(client, chat):
    def ask(text="job", **options):
        task = client.submit_task(text, chat_id=chat, **options)
        return client.wait_for_task(task.task_id, until_human=True)

    yield ask
    client.delete(chat, allow_missing=True)


def answer_of(task):
    assert task.status == "COMPLETED", [each.error for each in task.history]
    assert len(task.history) == 1
    return task.result["text"]


def replies(request):
    return [each for each in request["messages"] if each["role"] == "assistant"]


def window_of(characters):
    too_long = refusal(400, "Too much.", "context_length_exceeded")
    return lambda messages: too_long if len(json.dumps(messages)) > characters else None


@pytest.mark.long
def test_what_a_reply_held_is_sent_back_unchanged_also_after_a_wait(ask, model):
    reply = shell("true") | {"reasoning_content": "Hm.", "details": [{"z": 2**70, "a": 1.0, "none": None}]}
    reply["content"] = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "Looking."}]
    reply["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": "c2ln"}}
    reply["tool_calls"][0]["function"]["own"] = True
    model.script += [reply, refusal(429, "Slow down.", "rate_limit_exceeded"), {"content": reply["content"]}]
    assert answer_of(ask()) == "Looking."
    assert [replies(each) for each in model.requests[1:]] == [[reply]] * 2
    assert json.dumps(reply["details"]) in json.dumps(model.requests[-1])


def test_earlier_turns_are_quoted_to_a_server_that_takes_no_reply_without_its_reasoning(ask, model):
    def judge(messages):
        if any(each["role"] == "assistant" and "reasoning_content" not in each for each in messages):
            return refusal(
                400, "The `reasoning_content` in the thinking mode must be passed back to the API."
            )
        return None

    model.judge = judge
    model.script += [{"content": "Paris.", "reasoning_content": "Easy."}, "Two million."]
    assert [answer_of(ask(each)) for each in ("The capital?", "Its size?")] == ["Paris.", "Two million."]
    assert "Paris." in model.requests[-1]["messages"][-1]["content"]


def test_a_field_that_its_own_server_refuses_is_left_out(ask, model):
    unsupported = refusal(400, "'messages.2': property 'reasoning' is unsupported")
    model.script += [shell("true") | {"reasoning": "Hm.", "signature": "s"}, unsupported, "Done."]
    assert answer_of(ask()) == "Done."
    assert replies(model.requests[-1])[0].keys() == {"role", "content", "tool_calls", "signature"}


def test_parameters_are_sent_and_a_request_keeps_to_its_setting(ask, model):
    model.script += [shell("seq 10000 | xargs"), "Done."]
    assert answer_of(ask(chain="tuned")) == "Done."
    body = {"temperature": 0, "stop": ["END"], "top_k": 5, "thinking": {"type": "enabled", "budget": None}}
    assert model.requests[-1].items() >= body.items()
    assert size_of(model.requests[-1]["messages"]) <= 5000 and len(model.requests) == 2


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        ({"base_url": "http://127.0.0.1:port/v1"}, "Port could not be cast"),
        ({"extra_body": {"stream": True}}, "stream is the agent's own"),
        ({"parameters": {"temperature": float("nan")}}, "not plain JSON"),
        ({"parameters": {"temprature": 0}}, "has no 'temprature'"),
    ],
)
def test_bad_parameters_are_refused_at_the_start(settings, error):
    with pytest.raises((pydantic.ValidationError, Refusal), match=error):
        config = ChainAgentConfig(kind="model", model="m", **{"base_url": "http://127.0.0.1"} | settings)
        Provider(config.model_dump(), Providers())


def test_the_history_stays_valid_after_malformed_calls_and_the_model_is_told(ask, model):
    bad = ["{not json", "[1]", "null", '"ls"', '{"command": NaN}', '{"command": "ls"}{}', "[" * 9999]
    mistakes = calls(*(("shell", each) for each in bad), ("shell<|x|> y", "{}"), ("", ""))
    twins = calls(("shell", {"command": "echo one"}), ("shell", '{"command": "echo two"}'))
    twins["tool_calls"][1]["id"] = "c0"
    unread = [
        refusal(400, "Failed to call a function.", "tool_use_failed"),
        ending("", "MALFORMED_FUNCTION_CALL"),
    ]
    model.script += [mistakes, twins, *unread, "Done."]
    assert answer_of(ask()) == "Done."
    *errors, one, two = model.told()
    assert [each[:6] for each in errors] == ["Error:"] * 9 and (one[:3], two[:3]) == ("one", "two")
    assert "must be a JSON object" in errors[0] and "{not json" in errors[0]
    assert "malformed" in model.requests[-1]["messages"][-1]["content"]


@pytest.mark.parametrize("rest", ["lf a sentence.", "This is half a sentence."])
def test_a_cut_off_answer_gets_its_rest(ask, model, rest):
    model.script += [ending("This is ", "length"), ending("ha", "model_length"), rest]
    assert answer_of(ask()) == "This is half a sentence."


def test_a_call_that_was_cut_off_is_not_run_though_it_looks_whole(ask, model, client, chat):
    both = calls(("shell", '{"command": "touch whole"}'), ("shell", '{"command": "touch sho"}'))
    model.script += [ending(both, "length"), "Done."]
    assert answer_of(ask()) == "Done."
    assert "cut off" in model.told()[1] and sh(client.connect(chat), "ls") == "whole\n"
    assert "sandward" not in json.dumps(replies(model.requests[-1]))


@pytest.mark.parametrize(
    ("script", "attempts", "error"),
    [
        ([ending("more ", "length")] * 5, 1, "cut off 5 times"),
        ([ending({"reasoning_content": "Hm"}, "length")] * 2, 2, "cut off at its token limit"),
        ([ending("Half a", "content_filter")], 1, "content filter"),
        ([{"content": None, "refusal": "I won't."}], 1, "refused: I won't."),
        ([refusal(429, "Pay, model-secret.", "insufficient_quota")], 1, "quota is spent"),
        ([Answer(200, {"error": {"code": 402, "message": "No credits."}})], 1, "quota is spent"),
        ([refusal(400, "Bad: model-secret.")], 1, "refused with 400"),
    ],
)
def test_what_is_no_whole_answer_fails_and_a_spent_quota_moves_on_at_once(
    ask, model, script, attempts, error
):
    model.script += script
    task = ask()
    assert (task.status, len(task.history), model.script) == ("HUMAN_WORKING", attempts, [])
    assert error in task.history[-1].error and "model-secret" not in str(task)


def test_a_long_chat_loses_its_oldest_turns_and_goes_on(ask, model):
    model.judge = window_of(12_000)
    for letter in "abcdefg":
        model.script.append("Noted.")
        assert answer_of(ask(letter * 3000)) == "Noted."
    asked = [each["content"] for each in model.requests[-1]["messages"] if each["role"] == "user"]
    assert asked[-2:] == ["f" * 3000, "g" * 3000]

    assert "too long for the model" in ask("h" * 13_000).history[0].error
    model.script.append("Still here.")
    assert answer_of(ask("short")) == "Still here."


def test_a_long_task_loses_its_oldest_steps_and_goes_on(ask, model, client, chat):
    model.judge, request = window_of(12_000), "r" * 5000
    steps = [shell(f"echo {n} >> ran; seq 4000 | xargs; echo end{n}") for n in range(8)]
    model.script += [*(each | {"reasoning_content": "t" * 1500} for each in steps), "Done."]
    assert answer_of(ask(request)) == "Done."
    _, asked, *_, newest = model.requests[-1]["messages"]
    assert asked["content"].startswith(request) and "left out" in asked["content"]
    assert "end7" in newest["content"]
    assert sh(client.connect(chat), "xargs < ran") == "0 1 2 3 4 5 6 7\n"


def test_a_prompt_is_valid_at_any_size_and_a_checkpoint_fits_whatever_was_thought():
    released = {"messages": [shell("ls"), {"role": "tool", "tool_call_id": "c0", "content": "x" * 9000}]}
    conversation = Conversation.restored(released)
    for _ in range(12):
        conversation.add(calls(("a", "{"), ("b", "{}")) | {"reasoning_content": 'я"' * 30_000})
        for name in ("c0", "c1"):
            conversation.add({"role": "tool", "tool_call_id": name, "content": "y" * 5000})
    task = Task("t", "the request", "", [], earlier_turns=[("q", "a")] * 3, instruction="the instruction")
    for budget in (1500, 20_000, 95_000, 300_000, 10**7):
        messages = Prompt("system", task, conversation).within(budget)
        assert size_of(messages) <= budget and not flaw_in(messages)
        assert "the request" in str(messages) and "the instruction" in str(messages)
    saved = conversation.checkpoint()
    assert len(json.dumps(saved, ensure_ascii=False).encode()) < 2**20
    assert Conversation.restored(saved).position == 2 + 12 * 3


@pytest.mark.parametrize(
    ("status", "text", "cause"),
    [
        (400, "prompt is too long: 213462 tokens > 200000 maximum", Cause.TOO_LONG),
        (400, "The input token count (11) exceeds the maximum number of tokens allowed (10)", Cause.TOO_LONG),
        (400, "This model's maximum prompt length is 131072", Cause.TOO_LONG),
        (400, "Please reduce the length of the messages or completion", Cause.TOO_LONG),
        (400, "Your request exceeded model token limit: 8192", Cause.TOO_LONG),
        (500, "the request exceeds the available context size", Cause.TOO_LONG),
        (413, "", Cause.TOO_LONG),
        (429, "Request too large for m on tokens per min (TPM)", Cause.TOO_LONG),
        (429, "Too many tokens, please wait before trying again.", Cause.RATE_LIMITED),
        (429, "You exceeded your current quota. GenerateRequestsPerMinutePerProject", Cause.RATE_LIMITED),
        (429, "You exceeded your current quota. GenerateRequestsPerDayPerProject", Cause.QUOTA_SPENT),
        (429, '{"type": "exceeded_current_quota_error"}', Cause.QUOTA_SPENT),
        (400, "Your credit balance is too low", Cause.QUOTA_SPENT),
        (404, "no such model", Cause.REFUSED),
        (408, "", Cause.SERVER_FAILED),
    ],
)
def test_providers_wordings_are_told_apart(status, text, cause):
    assert cause_of(status, text) == cause


def test_it_shows_its_step_and_its_ticket_names_who_asked(model, client, chat):
    answering = threading.Event()
    model.judge = lambda _: None if answering.wait(60) else 500
    model.script += [shell("pkill x\ntrue"), "Done."]
    task_id = client.submit_task("job", chat_id=chat, requester="ann").task_id
    eventually(lambda: client.get_task(task_id).step == "Step 1: thinking")
    answering.set()
    (ticket,) = eventually(client.list_tickets)
    assert (client.get_task(task_id).step, ticket.requester) == ("Step 1: shell pkill x", "ann")
    client.reject(ticket.ticket_id)
    assert client.wait_for_task(task_id).step == ""


@pytest.mark.parametrize("chain", ["default", "echo"])
def test_a_handed_back_task_brings_its_instruction_conversation_and_files(ask, model, client, chat, chain):
    model.script += [calls(("give_up", "{}")), shell("cat /chat/tasks/*/*/*"), "Done."]
    task_id = ask(chain=chain, requester="ann").task_id
    client.reply_to_task(task_id, "Which log?")
    files = [
        client.upload_task_file(task_id, f"{n} log.txt", data).file_id
        for n, data in enumerate((b"one ", b"two"))
    ]
    client.add_follow_up(task_id, "These.", file_ids=files)
    client.hand_back_task(task_id, "Read the logs.")
    task = client.wait_for_task(task_id, until_human=True)
    assert task.status == "COMPLETED", task.history
    given = model.requests[-1]["messages"][1]["content"] if chain == "default" else str(task.result)
    path = f"/chat/tasks/{task_id}/2/0 log.txt"
    assert [each for each in ("Which log?", "These.", "Read the logs.", path) if each not in given] == []
    sandbox = client.connect(chat)
    assert sh(sandbox, "cat /chat/tasks/*/*/*") == "one two"
    sandbox.execute(["rm", path])
    client.reject(eventually(client.list_tickets)[0].ticket_id)


def test_a_file_that_an_attempt_removed_does_not_come_back_after_a_wait(ask, model, client, chat):
    model.script += [calls(("give_up", "{}")), shell("rm /chat/tasks/*/*/*"), shell("pkill x"), "Done."]
    task_id = ask().task_id
    client.hand_back_task(task_id, file_ids=[client.upload_task_file(task_id, "é 1", b"x").file_id])
    for decide in (client.approve, client.reject):
        (ticket,) = eventually(client.list_tickets)
        eventually(lambda held=ticket.ticket_id: held in client.get_task(task_id).waiting_for)
        decide(ticket.ticket_id)
    assert client.wait_for_task(task_id, until_human=True).status == "COMPLETED"
    assert sh(client.connect(chat), "find /chat/tasks -type f") == ""


def test_a_reset_chat_is_forgotten(ask, model, client, chat):
    model.script += ["Noted.", "Who?"]
    ask("I am Ann.")
    client.reset_chat(chat)
    ask("Who am I?")
    assert [each["content"] for each in model.requests[-1]["messages"][1:]] == ["Who am I?"]

// One task: its attempts, its conversation, and what an operator can do with it.

import { download, get, path, post } from "../api.js";
import { block, h } from "../dom.js";
import { asText, secondsUntil, size, span, who } from "../format.js";
import { inspecting } from "../leases.js";
import { Live } from "../live.js";
import { may, person, session } from "../session.js";
import {
  ask,
  badge,
  button,
  chatLink,
  facts,
  field,
  form,
  heading,
  href,
  loaded,
  notice,
  say,
  section,
  stateBadge,
  submit,
  when,
} from "../ui.js";
import { noteTask, tasks } from "../waiting.js";
import { fileBrowser } from "./files.js";

const DONE = {
  reply: "Sent.",
  handBack: "Handed back to the agents.",
  resolve: "Resolved.",
  fail: "Marked as failed.",
};

/** @param {Task["history"][number]} attempt */
const attemptItem = (attempt) =>
  h(
    "li",
    {},
    h(
      "div.line",
      {},
      h("strong", {}, attempt.agent),
      `attempt ${attempt.number}`,
      attempt.error ? badge("failed", "bad") : badge("succeeded", "good"),
      h("span.left.muted", {}, when(attempt.endTime)),
    ),
    attempt.error && block("pre", attempt.error),
    Object.keys(attempt.context ?? {}).length > 0 &&
      h("details", {}, h("summary", {}, "What it left for the next"), block("pre", asText(attempt.context))),
  );

/** @param {Task} task @param {Task["messages"][number]} message */
function messageItem(task, message) {
  const files = message.files.map((file) =>
    button(
      `${file.name} (${size(file.size)})`,
      () => download(path`tasks/${task.taskId}/files/${file.fileId}:read`, file.name),
      { key: file.fileId },
    ),
  );
  return h(
    "li",
    { class: message.kind !== "KIND_FOLLOW_UP" && "ours" },
    h(
      "div.line.muted",
      {},
      h("bdi", {}, who(message.sender, message.onBehalfOf)),
      message.kind === "KIND_HAND_BACK" && badge("handed back"),
      h("span.left", {}, when(message.createTime)),
    ),
    block("p.prose", message.text),
    files.length > 0 && h("div.attached", {}, files),
  );
}

/** @param {Task} task */
const claimOf = (task) => task.claimant && who(task.claimant, task.onBehalfOf);

/** @type {View} */
export function taskView(signal, id, part, folder) {
  const route = path`tasks/${id}`;
  /** @type {Live<Task>} */
  const live = new Live(signal, () => get(route, { signal }), 3);
  const linkTo = (/** @type {string[]} */ ...rest) => href("inbox", "task", id, ...rest);
  let streamed = tasks.items.get(id);
  /** @type {Draw | undefined} */
  let files;
  // The same until it is sent, so that trying again after an outage says nothing twice.
  let draft = { content: "", requestId: "" };

  /** @param {string} verb @param {object} request */
  async function change(verb, request = {}) {
    try {
      live.value = await post(`${route}:${verb}`, { ...request, onBehalfOf: person() });
      if (live.value) noteTask(live.value);
    } finally {
      live.refresh();
    }
  }

  /** @param {FormData} data @param {string} verb @param {HTMLFormElement} box */
  async function answer(data, verb, box) {
    const text = String(data.get("text")).replaceAll("\r\n", "\n");
    const chosen = data
      .getAll("files")
      .filter((file) => file instanceof File && file.name)
      .map((file) => /** @type {File} */ (file));
    const ends = verb === "resolve" || verb === "fail";
    if (ends && chosen.length)
      throw new Error("Send the files in a reply first: an answer that ends the task holds only text.");
    if (!(text.trim() || verb === "handBack" || chosen.length))
      throw new Error(`Write ${verb === "fail" ? "the reason" : "your answer"} first.`);
    if (
      verb === "fail" &&
      !(await ask("Fail this task?", "Fail it", h("p", {}, "It ends for good, and the requester is told your reason.")))
    )
      return;
    const fileIds = [];
    for (const file of chosen)
      fileIds.push((await post(`${route}/files`, file, { query: { name: file.name } })).fileId);
    const content = JSON.stringify([verb, text, fileIds]);
    if (draft.content !== content) draft = { content, requestId: crypto.getRandomValues(new Uint32Array(4)).join("-") };
    const sent = { fileIds, requestId: draft.requestId };
    await change(
      verb,
      {
        reply: { text, ...sent },
        handBack: { instruction: text, ...sent },
        resolve: { result: { text } },
        fail: { reason: text },
      }[verb],
    );
    draft.content = "";
    box.reset();
    say(DONE[/** @type {keyof DONE} */ (verb)]);
  }

  /** @param {Task} task */
  function claimButton(task) {
    if (!task.claimant) return button("Claim", () => change("claim"));
    const isMine = task.claimant === session.current?.key.name && task.onBehalfOf === person();
    return isMine
      ? button("Release", () => change("release"))
      : button("Take over", () => change("claim", { takeOver: true }));
  }

  const answerBox = () =>
    form(
      "form.decision",
      answer,
      field("Your answer", h("textarea", { name: "text", rows: 2 })),
      h(
        "div.buttons",
        {},
        h("input", { type: "file", name: "files", multiple: true, "aria-label": "Attach files" }),
        submit("Reply", "reply"),
        submit("Hand back", "handBack"),
        submit("Fail", "fail"),
        submit("Resolve", "resolve", "primary"),
      ),
    );

  function drawFiles() {
    const access = inspecting(id);
    files ??= fileBrowser(signal, access, folder ?? "", (next) => linkTo("files", next));
    return [
      heading("The task's sandbox", h("div.buttons", {}, h("a", { href: linkTo() }, "Back to the task"))),
      files(),
    ];
  }

  return () => {
    if (streamed !== tasks.items.get(id)) live.refresh();
    streamed = tasks.items.get(id);
    return loaded(live, (task) => {
      const isOpen = task.state === "STATE_HUMAN_WORKING";
      const mayAnswer = isOpen && may("decide");
      if (part === "files" && mayAnswer) return drawFiles();
      return [
        heading(
          "A task",
          stateBadge(task.state),
          mayAnswer && h("div.buttons", {}, h("a", { href: linkTo("files") }, "Its files"), claimButton(task)),
        ),
        task.reason && notice(task.state === "STATE_FAILED" ? "bad" : "", block("p.prose", task.reason)),
        facts({
          "Asked by": task.requester || "nobody named",
          Chat: task.chatId && chatLink(task.chatId),
          Submitted: when(task.createTime),
          "Fails if unanswered": isOpen && task.deadlineTime && `in ${span(secondsUntil(task.deadlineTime))}`,
          [isOpen ? "Claimed by" : "Settled by"]: claimOf(task),
          Now: task.waitingFor || task.step,
        }),
        section("What was asked", block("p.prose.card", asText(task.input))),
        task.history.length > 0 && section("Attempts", h("ol.attempts", {}, task.history.map(attemptItem))),
        task.messages.length > 0 &&
          section(
            "Conversation",
            h(
              "ol.conversation",
              {},
              task.messages.map((message) => messageItem(task, message)),
            ),
          ),
        task.result &&
          section(
            "Result",
            block("p.prose.card", asText(Object.keys(task.result).join() === "text" ? task.result.text : task.result)),
          ),
        mayAnswer && answerBox(),
      ];
    });
  };
}

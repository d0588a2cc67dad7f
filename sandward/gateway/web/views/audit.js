// The audit log, newest first, and its verification.

import { get } from "../api.js";
import { block, h } from "../dom.js";
import { count, cut, localTime } from "../format.js";
import { Live } from "../live.js";
import {
  badge,
  button,
  chatLink,
  code,
  empty,
  facts,
  form,
  go,
  heading,
  href,
  loaded,
  notice,
  submit,
  table,
} from "../ui.js";

const KINDS = ["verdict", "decision", "outcome", "egress", "changes", "explanation", "stop", "erasure", "gap"];
const LEADING = ["command", "destination", "decision", "outcome", "exit_code", "decider", "on_behalf_of", "requester"];

/** @param {AuditRecord} record */
function row({ details, ...record }) {
  const gist = LEADING.filter((name) => details[name]).map((name) => cut(details[name]));
  const all = Object.fromEntries(
    Object.keys(details)
      .sort()
      .map((name) => [name, block("span.prose", details[name])]),
  );
  return {
    key: record.sequence,
    cells: [
      record.sequence,
      localTime(record.time),
      [badge(record.kind), record.erased && badge("erased", "warn")],
      record.chatId && chatLink(record.chatId),
      h(
        "details",
        {},
        h("summary", {}, code(gist.join(" · ") || "Details")),
        facts({ ...all, action_id: record.actionId, hash: record.hash }),
      ),
    ],
  };
}

/** @param {Schemas["sandward.master.v1.VerifyAuditLogResponse"]} result */
const verification = (result) =>
  result.problem
    ? notice("bad", `The log can't be trusted: ${result.problem}.`)
    : notice(
        "good",
        h("strong", {}, `The chain holds, over ${count(Number(result.records), "record")}.`),
        h(
          "p",
          {},
          "That is the master's word. To check it yourself, now or later: ",
          code(`sandward audit verify --head ${result.seal}`),
        ),
      );

/** @type {View} */
export function audit(signal, kind = "", chatId = "", pageToken = "") {
  /** @type {Live<{rows: ReturnType<typeof row>[], next: string}>} */
  const live = new Live(
    signal,
    async () => {
      const page = await get("auditRecords", { query: { kind, chatId, pageToken, newestFirst: true }, signal });
      return { rows: page.records.map(row), next: page.nextPageToken };
    },
    5,
  );
  /** @type {Content} */
  let verified;
  const verify = async () => (verified = verification(await get("auditRecords:verify", { signal })));
  const options = ["", ...new Set([...KINDS, kind].filter(Boolean))].map((each) =>
    h("option", { value: each, selected: each === kind }, each || "Any kind"),
  );

  return () => [
    heading("Audit log", h("div.buttons", {}, button("Verify the chain", verify))),
    verified,
    form(
      "form.toolbar",
      (data) => go("audit", String(data.get("kind")), String(data.get("chat")).trim()),
      h("input.filter", { name: "chat", value: chatId, placeholder: "A chat's whole id", "aria-label": "Chat" }),
      h("select", { name: "kind", "aria-label": "Kind" }, options),
      submit("Filter"),
    ),
    loaded(live, ({ rows, next }) => [
      rows.length
        ? h("div.audit", {}, table(["Number", "Time", "Kind", "Chat", "Details"], rows))
        : empty(
            "No records",
            kind || chatId ? "None matches that filter." : "Each command, decision and applied change will leave one.",
          ),
      h(
        "p.more",
        {},
        pageToken && h("a", { href: href("audit", kind, chatId) }, "Newest"),
        next && h("a", { href: href("audit", kind, chatId, next) }, "Older →"),
      ),
    ]),
  ];
}

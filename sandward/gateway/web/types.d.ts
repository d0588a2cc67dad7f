// The API's messages. `make lint` generates their types from the gateway's OpenAPI document.
type Schemas = import("../../../build/console/api").components["schemas"];

type Action = Schemas["sandward.agent.v1.Action"];
type ActionEvent = Schemas["sandward.agent.v1.ActionEvent"];
type Activity = Schemas["sandward.master.v1.Activity"];
type AuditRecord = Schemas["sandward.master.v1.AuditRecord"];
type Change = Schemas["sandward.master.v1.Change"];
type Checkpoint = Schemas["sandward.master.v1.Checkpoint"];
type FileInfo = Schemas["sandward.agent.v1.FileInfo"];
type Finding = Schemas["sandward.agent.v1.Finding"];
type Key = Schemas["sandward.master.v1.Key"];
type Lease = Schemas["sandward.master.v1.Lease"];
type Sandbox = Schemas["sandward.master.v1.Sandbox"];
type Session = Schemas["sandward.master.v1.Session"];
type Task = Schemas["sandward.escalation.v1.Task"];
type Ticket = Schemas["sandward.master.v1.Ticket"];
type Usage = Schemas["sandward.agent.v1.Usage"];

// biome-ignore lint/suspicious/noExplicitAny: an answer's caller names its type.
type Json = any;
type Props = Record<string, unknown>;
type Tag = { tag: string; props: Props; children: (Tag | string)[] };
type Content = Tag | string | number | false | null | undefined | Content[];
type Draw = () => Content;
/** Starts its work, which ends with the signal. */
type View = (signal: AbortSignal, ...path: string[]) => Draw;

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.agent_cursors (
    sandbox_id text NOT NULL,
    boot_id text NOT NULL,
    sequence bigint NOT NULL
);
CREATE TABLE public.alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.api_keys (
    "position" integer NOT NULL,
    id text NOT NULL,
    name text NOT NULL,
    tenant text NOT NULL,
    roles json NOT NULL,
    token_hash text NOT NULL,
    create_time double precision NOT NULL,
    revoke_time double precision,
    first boolean NOT NULL
);
CREATE SEQUENCE public.api_keys_position_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.api_keys_position_seq OWNED BY public.api_keys."position";
CREATE TABLE public.artifacts (
    "position" integer NOT NULL,
    id text NOT NULL,
    tenant text NOT NULL,
    chat_id text NOT NULL,
    path text NOT NULL,
    request_id text NOT NULL,
    create_time double precision NOT NULL,
    size bigint NOT NULL,
    sha256 text NOT NULL
);
CREATE SEQUENCE public.artifacts_position_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.artifacts_position_seq OWNED BY public.artifacts."position";
CREATE TABLE public.audit_records (
    tenant text NOT NULL,
    sequence bigint NOT NULL,
    "time" double precision NOT NULL,
    kind text NOT NULL,
    chat_id text NOT NULL,
    sandbox_id text NOT NULL,
    action_id text NOT NULL,
    details json NOT NULL,
    hash text NOT NULL
);
CREATE TABLE public.chats (
    tenant text NOT NULL,
    chat_id text NOT NULL,
    storage_id text NOT NULL,
    idle_since double precision,
    staged_folder text
);
CREATE TABLE public.installation (
    id text NOT NULL
);
CREATE TABLE public.leases (
    id text NOT NULL,
    sandbox_id text NOT NULL,
    key_id text NOT NULL,
    token_hash text NOT NULL,
    scopes json NOT NULL,
    ttl double precision NOT NULL,
    create_time double precision NOT NULL,
    expire_time double precision NOT NULL,
    request_id text NOT NULL,
    revoked boolean NOT NULL,
    path text DEFAULT ''::text NOT NULL
);
CREATE TABLE public.sandboxes (
    "position" integer NOT NULL,
    id text NOT NULL,
    tenant text NOT NULL,
    chat_id text NOT NULL,
    agent_id text NOT NULL,
    storage_id text NOT NULL,
    plan json NOT NULL,
    state text NOT NULL,
    reason text NOT NULL,
    address text NOT NULL,
    create_time double precision NOT NULL,
    expire_time double precision NOT NULL,
    max_expire_time double precision NOT NULL,
    end_time double precision,
    memory bigint,
    master_id text NOT NULL,
    signer text NOT NULL,
    grant_version bigint NOT NULL,
    version bigint NOT NULL,
    labels text DEFAULT '{}'::text NOT NULL,
    deadline double precision,
    wake_seconds double precision
);
CREATE SEQUENCE public.sandboxes_position_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.sandboxes_position_seq OWNED BY public.sandboxes."position";
CREATE TABLE public.spares (
    id text NOT NULL,
    storage_id text NOT NULL,
    backend text NOT NULL,
    master_id text NOT NULL
);
CREATE TABLE public.task_counter (
    last_number bigint NOT NULL,
    last_served json
);
CREATE TABLE public.task_transitions (
    tenant text NOT NULL,
    number bigint NOT NULL,
    task_id text NOT NULL,
    status text NOT NULL
);
CREATE TABLE public.tasks (
    "position" integer NOT NULL,
    id text NOT NULL,
    tenant text NOT NULL,
    chat_id text NOT NULL,
    request_id text,
    state text NOT NULL,
    agent text NOT NULL,
    turn bigint NOT NULL,
    due_time double precision,
    claimed boolean NOT NULL,
    begun boolean NOT NULL,
    fence bigint NOT NULL,
    create_time double precision NOT NULL,
    end_time double precision,
    document text NOT NULL
);
CREATE SEQUENCE public.tasks_position_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.tasks_position_seq OWNED BY public.tasks."position";
CREATE TABLE public.tickets (
    "position" integer NOT NULL,
    id text NOT NULL,
    tenant text NOT NULL,
    chat_id text NOT NULL,
    sandbox_id text NOT NULL,
    boot_id text NOT NULL,
    action_id text NOT NULL,
    digest text NOT NULL,
    rule text NOT NULL,
    subject json NOT NULL,
    create_time double precision NOT NULL,
    expire_time double precision NOT NULL,
    keeps_until double precision NOT NULL,
    state text NOT NULL,
    close_time double precision,
    decider text NOT NULL,
    on_behalf_of text NOT NULL,
    comment text NOT NULL,
    remembered boolean NOT NULL,
    undelivered boolean NOT NULL,
    revision bigint NOT NULL
);
CREATE SEQUENCE public.tickets_position_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.tickets_position_seq OWNED BY public.tickets."position";
ALTER TABLE ONLY public.api_keys ALTER COLUMN "position" SET DEFAULT nextval('public.api_keys_position_seq'::regclass);
ALTER TABLE ONLY public.artifacts ALTER COLUMN "position" SET DEFAULT nextval('public.artifacts_position_seq'::regclass);
ALTER TABLE ONLY public.sandboxes ALTER COLUMN "position" SET DEFAULT nextval('public.sandboxes_position_seq'::regclass);
ALTER TABLE ONLY public.tasks ALTER COLUMN "position" SET DEFAULT nextval('public.tasks_position_seq'::regclass);
ALTER TABLE ONLY public.tickets ALTER COLUMN "position" SET DEFAULT nextval('public.tickets_position_seq'::regclass);
INSERT INTO public.agent_cursors VALUES ('409d877e38214fb1', '6ca2c744a8f4fc30e6d47ee4d18aa9b0', 9);
INSERT INTO public.agent_cursors VALUES ('5db181069ed7278a', '7c6be9a3daa7af048992f0cd6f73de25', 2);
INSERT INTO public.agent_cursors VALUES ('fc744999d48b13c6', '46a9fe5e709786f3e516ae88c6c32426', 1);
INSERT INTO public.alembic_version VALUES ('0006');
INSERT INTO public.api_keys VALUES (1, 'd10d35cf9e3740a7', 'first', 'default', '["ADMIN", "OPERATOR", "SERVICE"]', '08c06cbd4bd28c927814c2c5ae21c0517584a5aa0274fd27faa1236d5794e4b0', 1798617171.3161209, NULL, true);
INSERT INTO public.api_keys VALUES (2, 'b451ff4847c7035b', 'retired', 'default', '["SERVICE"]', '8abe6f9dbb8bdcbc2fb6cdbd455afc4941b53ccd9a042f4d4fbca72a93891cd5', 1798617171.3817344, 1798617171.389031, false);
INSERT INTO public.api_keys VALUES (3, '9d92a479bc3d2bca', 'desk', 'default', '["OPERATOR"]', '03618a7e99f5f3fb2c1bb3ac88cdcb9f6b7b497c4ca2f40468a9fa0de404f402', 1798617171.3994818, NULL, false);
INSERT INTO public.audit_records VALUES ('default', 1, 1798617172.218843, 'verdict', 'чат/1', '409d877e38214fb1', 'f2a9f3b1bdc0', '{"action": "entrypoint", "command": "sleep 3000", "decision": "allow", "class": "P2", "rule": "entrypoint", "words": "sleep 3000"}', '63253b8f6f39ee23e837ed231b3eeb7544cad33084261a618cfa6604f20e701a');
INSERT INTO public.audit_records VALUES ('default', 2, 1798617172.231899, 'verdict', 'чат/1', '409d877e38214fb1', '444954006602', '{"action": "command", "command": "echo kept > notes; echo mine > ~/profile", "lease": "85e75aac3a04b71c", "decision": "allow", "class": "P2", "rule": "redirect.create", "words": "echo kept > notes"}', '433a2351aff5829efd9b30dd30f8a0d7e58bcb0a2169d29aa966e742dc4c5b2c');
INSERT INTO public.audit_records VALUES ('default', 3, 1798617172.23464, 'outcome', 'чат/1', '409d877e38214fb1', '444954006602', '{"outcome": "exited", "exit_code": "0"}', '75f137326506dcc5df1d9513beb356f6a9229d90b83311c230f3c91599012e0b');
INSERT INTO public.audit_records VALUES ('default', 4, 1798617172.318786, 'verdict', 'чат/1', '409d877e38214fb1', '5e9fec9782dc', '{"action": "command", "command": "git push", "lease": "85e75aac3a04b71c", "decision": "deny", "class": "P2", "rule": "policy: git push", "words": "git push"}', '74e7760b39830be53af8416ffa16d60a25f5b2cab7e897bb0460dcf79a0ad665');
INSERT INTO public.audit_records VALUES ('default', 5, 1798617172.31885, 'outcome', 'чат/1', '409d877e38214fb1', '5e9fec9782dc', '{"outcome": "refused", "exit_code": "126", "message": "denied: it matches the policy''s rule to deny `git push`"}', '9a4675f7bd27ec1f245d1284ef3c3610900dcb8a9a01b36bbf38482d0365c520');
INSERT INTO public.audit_records VALUES ('default', 6, 1798617172.321805, 'verdict', 'чат/1', '409d877e38214fb1', 'd349139ea535', '{"action": "command", "command": "rm -f absent", "lease": "85e75aac3a04b71c", "decision": "ask", "class": "P1", "rule": "rm.delete-missing", "words": "rm -f absent", "ticket": "54a1eaf79671"}', 'e145a621da1a4b47a1199b26c1bfaaa6d3b5bfb2e8b4a2d5f6a1fa8835e05fae');
INSERT INTO public.audit_records VALUES ('default', 7, 1798617172.377457, 'decision', 'чат/1', '409d877e38214fb1', 'd349139ea535', '{"ticket": "54a1eaf79671", "decision": "approved", "decider": "first", "comment": "fine", "digest": "db45c362516046cd51c208f74e33ade6083c602b394d19e71bcbbc236ccacf64", "remembered_rule": "rm.delete-missing", "on_behalf_of": "@operator:example.org"}', '585e377a245e095ab90b522d88863389531b1e064d1367998c7f873866b754fc');
INSERT INTO public.audit_records VALUES ('default', 8, 1798617172.408295, 'outcome', 'чат/1', '409d877e38214fb1', 'd349139ea535', '{"outcome": "exited", "exit_code": "0", "ticket": "54a1eaf79671"}', '78921dca44b14baf453fc4770503bc85adc4e483a3b86eaa619edbfc62ef0b6f');
INSERT INTO public.audit_records VALUES ('default', 9, 1798617172.415891, 'verdict', 'чат/1', '409d877e38214fb1', 'eb4e1799e402', '{"action": "command", "command": "kill 99999", "lease": "85e75aac3a04b71c", "decision": "ask", "class": "P1", "rule": "kill", "words": "kill 99999", "ticket": "4e5ce764a4c3"}', '8224eaa966a9c2a23dbb6e52f79de893ce3a84c77e45dac05f3ac2e49ba401ad');
INSERT INTO public.audit_records VALUES ('default', 10, 1798617172.464135, 'decision', 'чат/1', '409d877e38214fb1', 'eb4e1799e402', '{"ticket": "4e5ce764a4c3", "decision": "rejected", "decider": "first", "comment": "it''s not ours", "digest": "e64277ff337b84acdc1ceba7f9b07207961daaace87a3dcc2abd87b6540cb74d"}', 'adb61102c9b6464c3486c22f01b83462c54ee4ee203d762e1fcfc3d7bf83018c');
INSERT INTO public.audit_records VALUES ('default', 11, 1798617172.471872, 'outcome', 'чат/1', '409d877e38214fb1', 'eb4e1799e402', '{"outcome": "refused", "exit_code": "126", "message": "rejected by first: it''s not ours", "ticket": "4e5ce764a4c3"}', '380caac28fda4e7b56999314de758eb2ceccd179e56b0120cb285c6378182110');
INSERT INTO public.audit_records VALUES ('default', 12, 1798617172.598271, 'changes', 'staged', '', '', '{"outcome": "proposed", "key": "first", "ticket": "a0b8364071b8"}', '1b3b4c1b62ea39dec3eb3aeeb9893034f8a82babecf7cf91394703bf4a94ec92');
INSERT INTO public.audit_records VALUES ('default', 13, 1798617172.612515, 'decision', 'staged', '', '', '{"ticket": "a0b8364071b8", "decision": "approved", "decider": "first", "digest": "a4c67802514fa976541ca88df988a61929c678d9504829ae07692320f777ca81"}', 'e5a8804e1bcb17fcdf3508f0b66ac8c29cedea7eb3a6f7c8430cc53eb872608a');
INSERT INTO public.audit_records VALUES ('default', 14, 1798617172.576353, 'verdict', 'staged', '5db181069ed7278a', '89b747caf95d', '{"action": "command", "command": "mkdir tree; echo 1 > tree/old; echo 2 > gone", "lease": "9b9cc11b98c4e4aa", "decision": "allow", "class": "P2", "rule": "mkdir.create", "words": "mkdir tree"}', '00dee3bdccb6ccd3331847a6ceb1676a584b4b4e3b877591663b0bac62c7530a');
INSERT INTO public.audit_records VALUES ('default', 15, 1798617172.581146, 'outcome', 'staged', '5db181069ed7278a', '89b747caf95d', '{"outcome": "exited", "exit_code": "0"}', 'bb181bb764dcba8dfbaa234c90db3e2468da57103edbf2a21464dfc6e9b0d75e');
INSERT INTO public.audit_records VALUES ('default', 16, 1798617172.732602, 'stop', 'staged', '5db181069ed7278a', '', '{"reason": "it was stopped"}', '4538aaffce9bd84dd94f0aa9e497f1ef3c87966ed6a890ea4f80e37703b839c7');
INSERT INTO public.audit_records VALUES ('default', 17, 1798617172.822843, 'changes', 'staged', '', '', '{"outcome": "applied", "ticket": "a0b8364071b8"}', '1f97e265caf08d97e3a9f243d059436f7d379869519b855094b7de2f9565917a');
INSERT INTO public.audit_records VALUES ('default', 18, 1798617172.835873, 'verdict', 'staged', '5db181069ed7278a', 'eda366ed99fb', '{"action": "command", "command": "echo 3 > new; ln -s new link; rm gone", "lease": "9b9cc11b98c4e4aa", "decision": "allow", "class": "P2", "rule": "redirect.create", "words": "echo 3 > new"}', '3b552392e350ee48d45b996e7ab5d4852ce559041af48cb5b692d3107af6cadb');
INSERT INTO public.audit_records VALUES ('default', 19, 1798617172.840979, 'outcome', 'staged', '5db181069ed7278a', 'eda366ed99fb', '{"outcome": "exited", "exit_code": "0"}', '9c8f2104d7cde8185a74edd90d22270bb8c4f52a0b74cf13a55f54ddb364bbe6');
INSERT INTO public.audit_records VALUES ('default', 20, 1798617172.876219, 'stop', 'staged', '5db181069ed7278a', '', '{"reason": "its last lease was revoked"}', '76a75b07ac047b504c26794e190719e209ff5f7d7e265e71dbf9d3a0177b44e3');
INSERT INTO public.audit_records VALUES ('default', 21, 1798617172.948979, 'verdict', 'running', 'fc744999d48b13c6', 'e81fdef9f65a', '{"action": "command", "command": "rm -f absent", "lease": "98373c01e0e2c6f3", "decision": "ask", "class": "P1", "rule": "rm.delete-missing", "words": "rm -f absent", "ticket": "6afb103420fc"}', 'b0f35384c4eb060d73f476c51539609040142b65d741236ca04a39178d4cd3a1');
INSERT INTO public.audit_records VALUES ('default', 22, 1798617173.05431, 'stop', 'stopped', '87c703dfdf8392ee', '', '{"reason": "it was stopped"}', 'e258f14209fbf52bd1833b115a84a0f42b439ed2385a147dad4fa0d52bf0e901');
INSERT INTO public.chats VALUES ('default', 'чат/1', 'b17d51bcb3e20d60', NULL, NULL);
INSERT INTO public.chats VALUES ('default', 'staged', '308537c1d96cd5cb', 1798617172.8806202, '');
INSERT INTO public.chats VALUES ('default', 'running', '9afec7a28ae8b998', NULL, NULL);
INSERT INTO public.chats VALUES ('default', 'stopped', '7e5649d48a5d05d4', NULL, NULL);
INSERT INTO public.installation VALUES ('aa0dc902');
INSERT INTO public.leases VALUES ('85e75aac3a04b71c', '409d877e38214fb1', 'd10d35cf9e3740a7', 'f41847150ffa94948b2d0722db4037d508aa5c2a5f24670e241113c08cc9f015', '["EXECUTE", "READ", "WRITE"]', 900, 1798617171.4166746, 1798617172.4943392, '5e254db7963dc87e1f11e3efca33b738', true, '');
INSERT INTO public.leases VALUES ('9b9cc11b98c4e4aa', '5db181069ed7278a', 'd10d35cf9e3740a7', '4e35fe1639c8cf24f11df12153d1f1951116dbcb20791d43b5c82552c1dddcc4', '["EXECUTE", "READ", "WRITE"]', 900, 1798617172.5081403, 1798617172.8483267, '58072d197227b5b287bc9ae2ad9d8a77', true, '');
INSERT INTO public.leases VALUES ('98373c01e0e2c6f3', 'fc744999d48b13c6', 'd10d35cf9e3740a7', '4d5e6d623975a08ddef31f06c50199d91404160daf2a1c7e03c2559d105a7ac6', '["EXECUTE", "READ", "WRITE"]', 900, 1798617172.8937688, 1798618072.8937688, 'f2714c16134629d898f77a24d0d2c8bc', false, '');
INSERT INTO public.leases VALUES ('f4f5cc3d6f14d493', '87c703dfdf8392ee', 'd10d35cf9e3740a7', '7eb53594f3669a5814c2ed226366710aaae5cdea7a45bb183ac261517084c454', '["EXECUTE", "READ", "WRITE"]', 900, 1798617172.9883425, 1798618072.9883425, '3c21b722f2673828751b7a094c09a2e8', false, '');
INSERT INTO public.sandboxes VALUES (2, '5db181069ed7278a', 'default', 'staged', '', '308537c1d96cd5cb', '{"policy": {"profile": "default", "isolation": 1, "backend": "process", "images": [], "read_only": [], "read_write": [], "copy_on_write": [], "denied": [], "staged": true, "workspace_path": 1, "checkpoints": 1, "review": 1, "writable_root": false, "home": 1, "network": 1, "allow": [], "upstreams": [], "unlisted": 1, "public_ports": false, "commands": 2, "rules": [], "on_expiry": 1}, "workspace": "", "host_paths": {}}', 'DELETED', 'its last lease was revoked', '', 1798617172.5081222, 1798617172.5081222, 1799221972.5081222, 1798617172.8806202, NULL, '', 'e7c7e8cf', 2, 8, '{}', NULL, NULL);
INSERT INTO public.sandboxes VALUES (1, '409d877e38214fb1', 'default', 'чат/1', 'helper', 'b17d51bcb3e20d60', '{"policy": {"profile": "default", "isolation": 1, "backend": "process", "images": [], "read_only": ["/usr/share"], "read_write": [], "copy_on_write": [], "denied": ["/workspace/.env"], "staged": false, "workspace_path": 1, "checkpoints": 1, "review": 1, "writable_root": false, "home": 1, "network": 2, "allow": ["*.example.com:443"], "upstreams": [], "unlisted": 1, "public_ports": false, "tools": ["read", "shell"], "entrypoint": {"argv": ["sleep", "3000"], "port": 0, "ready_timeout": 30.0}, "commands": 2, "rules": [{"match": "git push", "decision": 1}], "on_expiry": 1}, "workspace": "", "host_paths": {"/usr/share": "/usr/share"}}', 'RUNNING', '', 'unix:///var/lib/sandward/run/aa0dc902/409d877e38214fb1/agent.sock', 1798617171.4166517, 1798617171.4166517, 1799221971.4166517, NULL, NULL, '', 'e7c7e8cf', 2, 2, '{}', NULL, NULL);
INSERT INTO public.sandboxes VALUES (3, 'fc744999d48b13c6', 'default', 'running', '', '9afec7a28ae8b998', '{"policy": {"profile": "default", "isolation": 1, "backend": "process", "images": [], "read_only": [], "read_write": [], "copy_on_write": [], "denied": [], "staged": false, "workspace_path": 1, "checkpoints": 1, "review": 1, "writable_root": false, "home": 1, "network": 1, "allow": [], "upstreams": [], "unlisted": 1, "public_ports": false, "commands": 2, "rules": [], "on_expiry": 1}, "workspace": "", "host_paths": {}}', 'RUNNING', '', 'unix:///var/lib/sandward/run/aa0dc902/fc744999d48b13c6/agent.sock', 1798617172.8937528, 1798618072.8937688, 1799221972.8937528, NULL, NULL, '', 'e7c7e8cf', 1, 1, '{}', NULL, NULL);
INSERT INTO public.sandboxes VALUES (4, '87c703dfdf8392ee', 'default', 'stopped', '', '7e5649d48a5d05d4', '{"policy": {"profile": "default", "isolation": 1, "backend": "process", "images": [], "read_only": [], "read_write": [], "copy_on_write": [], "denied": [], "staged": false, "workspace_path": 1, "checkpoints": 1, "review": 1, "writable_root": false, "home": 1, "network": 1, "allow": [], "upstreams": [], "unlisted": 1, "public_ports": false, "commands": 2, "rules": [], "on_expiry": 1}, "workspace": "", "host_paths": {}}', 'STOPPED', '', '', 1798617172.9883263, 1798618072.9883425, 1799221972.9883263, NULL, NULL, '', 'e7c7e8cf', 1, 3, '{}', NULL, NULL);
INSERT INTO public.task_counter VALUES (20, '{"a": "default"}');
INSERT INTO public.task_transitions VALUES ('default', 1, '6b34b855bfc63f0ef208', 'INIT');
INSERT INTO public.task_transitions VALUES ('default', 2, '6b34b855bfc63f0ef208', 'AGENT_A_WORKING');
INSERT INTO public.task_transitions VALUES ('default', 3, '6b34b8555946e42661e9', 'INIT');
INSERT INTO public.task_transitions VALUES ('default', 4, '6b34b8555946e42661e9', 'AGENT_A_WORKING');
INSERT INTO public.task_transitions VALUES ('default', 5, '6b34b855bfc63f0ef208', 'COMPLETED');
INSERT INTO public.task_transitions VALUES ('default', 6, '6b34b8558df720372b50', 'INIT');
INSERT INTO public.task_transitions VALUES ('default', 7, '6b34b8558df720372b50', 'AGENT_A_WORKING');
INSERT INTO public.task_transitions VALUES ('default', 8, '6b34b8555946e42661e9', 'HUMAN_WORKING');
INSERT INTO public.task_transitions VALUES ('default', 9, '6b34b8552bea8061166d', 'INIT');
INSERT INTO public.task_transitions VALUES ('default', 10, '6b34b8552bea8061166d', 'AGENT_A_WORKING');
INSERT INTO public.task_transitions VALUES ('default', 11, '6b34b8558df720372b50', 'HUMAN_WORKING');
INSERT INTO public.task_transitions VALUES ('default', 12, '6b34b855106212cc07c4', 'INIT');
INSERT INTO public.task_transitions VALUES ('default', 13, '6b34b855106212cc07c4', 'AGENT_A_WORKING');
INSERT INTO public.task_transitions VALUES ('default', 14, '6b34b8552bea8061166d', 'HUMAN_WORKING');
INSERT INTO public.task_transitions VALUES ('default', 15, '6b34b855106212cc07c4', 'HUMAN_WORKING');
INSERT INTO public.task_transitions VALUES ('default', 16, '6b34b8555946e42661e9', 'COMPLETED');
INSERT INTO public.task_transitions VALUES ('default', 17, '6b34b8558df720372b50', 'FAILED');
INSERT INTO public.task_transitions VALUES ('default', 18, '6b34b8552bea8061166d', 'CANCELLED');
INSERT INTO public.task_transitions VALUES ('default', 19, '6b34b855106212cc07c4', 'HUMAN_WORKING');
INSERT INTO public.task_transitions VALUES ('default', 20, '6b34b855106212cc07c4', 'HUMAN_WORKING');
INSERT INTO public.tasks VALUES (1, '6b34b855bfc63f0ef208', 'default', 'чат/1', '{''add'': [2, 3]}', 'COMPLETED', '', 1, NULL, false, false, 3, 1798617173.0660129, 1798617173.097525, '{"id":"6b34b855bfc63f0ef208","tenant":"default","input":{"add":[2,3]},"chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798617173.0660129,"update_time":1798617173.097525,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"{''add'': [2, 3]}","request_digest":"eeefa1c8673afa65a3e282948e726f8c60d059319f40a5eaa8679843efebc2ac","trace_parent":"","human_timeout":null,"state":4,"stage":0,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798617173.0757911,"end_time":1798617173.097525,"error":"","context":{}}],"result":{"sum":5},"reason":"","claimant":"","on_behalf_of":"","follow_ups":[],"progress":null,"due_time":null,"claimed":false,"fence":3,"transitions":[]}');
INSERT INTO public.tasks VALUES (2, '6b34b8555946e42661e9', 'default', 'чат/1', 'a', 'COMPLETED', '', 2, NULL, false, false, 4, 1798617173.0859935, 1798617173.1862104, '{"id":"6b34b8555946e42661e9","tenant":"default","input":"a","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798617173.0859935,"update_time":1798617173.1862104,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"a","request_digest":"95e464066af3b6d859b6826bfa56aade72e94b9279d744fd86df0ab98be0098e","trace_parent":"","human_timeout":null,"state":4,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798617173.0904186,"end_time":1798617173.1126673,"error":"not arithmetic","context":{"tried":["adding"]}},{"agent":"human","number":1,"start_time":1798617173.1126673,"end_time":1798617173.1862104,"error":"","context":{"operator":"first","on_behalf_of":"@operator:example.org"}}],"result":{"text":"done by hand"},"reason":"","claimant":"first","on_behalf_of":"@operator:example.org","follow_ups":[],"progress":null,"due_time":null,"claimed":false,"fence":4,"transitions":[]}');
INSERT INTO public.tasks VALUES (3, '6b34b8558df720372b50', 'default', 'чат/1', 'b', 'FAILED', '', 3, NULL, false, false, 4, 1798617173.100878, 1798617173.1933284, '{"id":"6b34b8558df720372b50","tenant":"default","input":"b","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798617173.100878,"update_time":1798617173.1933284,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"b","request_digest":"d90c50f71ab481a2d87beeeee5ad41f70634059f3fc60e1e11606832b5c407de","trace_parent":"","human_timeout":null,"state":5,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798617173.1057122,"end_time":1798617173.1268642,"error":"not arithmetic","context":{"tried":["adding"]}},{"agent":"human","number":1,"start_time":1798617173.1268642,"end_time":1798617173.1933284,"error":"nobody could","context":{"operator":"first"}}],"result":null,"reason":"nobody could","claimant":"first","on_behalf_of":"","follow_ups":[],"progress":null,"due_time":null,"claimed":false,"fence":4,"transitions":[]}');
INSERT INTO public.tasks VALUES (4, '6b34b8552bea8061166d', 'default', 'чат/1', 'c', 'CANCELLED', '', 4, NULL, false, false, 4, 1798617173.1155486, 1798617173.200057, '{"id":"6b34b8552bea8061166d","tenant":"default","input":"c","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798617173.1155486,"update_time":1798617173.200057,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"c","request_digest":"ee3e5ce4ace632aa47f7d6ad2af10dd0faf7e03ccd4ef4acfbd9e61b63b63283","trace_parent":"","human_timeout":null,"state":6,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798617173.1202471,"end_time":1798617173.1433516,"error":"not arithmetic","context":{"tried":["adding"]}}],"result":null,"reason":"cancelled by first: no longer wanted","claimant":"","on_behalf_of":"","follow_ups":[],"progress":null,"due_time":null,"claimed":false,"fence":4,"transitions":[]}');
INSERT INTO public.tasks VALUES (5, '6b34b855106212cc07c4', 'default', 'чат/1', 'd', 'HUMAN_WORKING', '', 5, NULL, false, false, 5, 1798617173.1296582, NULL, '{"id":"6b34b855106212cc07c4","tenant":"default","input":"d","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798617173.1296582,"update_time":1798617173.213156,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"d","request_digest":"315c94427aefa22c9f327522123face45a4c6152d76e6bd7d63a7077e792a2ab","trace_parent":"","human_timeout":null,"state":3,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798617173.1345131,"end_time":1798617173.1533263,"error":"not arithmetic","context":{"tried":["adding"]}}],"result":null,"reason":"","claimant":"first","on_behalf_of":"","follow_ups":[{"text":"any news?","create_time":1798617173.2063906,"request_id":""}],"progress":null,"due_time":null,"claimed":false,"fence":5,"transitions":[]}');
INSERT INTO public.tickets VALUES (1, '54a1eaf79671', 'default', 'чат/1', '409d877e38214fb1', '6ca2c744a8f4fc30e6d47ee4d18aa9b0', 'd349139ea535', 'db45c362516046cd51c208f74e33ade6083c602b394d19e71bcbbc236ccacf64', 'rm.delete-missing', '{"actionId": "d349139ea535", "command": "rm -f absent", "cwd": "/workspace", "verdict": {"decision": "DECISION_ASK", "finding": {"risk": "RISK_P1", "rule": "rm.delete-missing", "reason": "deletes /workspace/absent, which isn''t there yet", "words": "rm -f absent"}, "wall": "WALL_GATE"}, "digest": "db45c362516046cd51c208f74e33ade6083c602b394d19e71bcbbc236ccacf64"}', 1798617172.331493, 1798620772.331493, 1798617232.414997, 'APPROVED', 1798617172.3774571, 'first', '@operator:example.org', 'fine', true, false, 7);
INSERT INTO public.tickets VALUES (2, '4e5ce764a4c3', 'default', 'чат/1', '409d877e38214fb1', '6ca2c744a8f4fc30e6d47ee4d18aa9b0', 'eb4e1799e402', 'e64277ff337b84acdc1ceba7f9b07207961daaace87a3dcc2abd87b6540cb74d', 'kill', '{"actionId": "eb4e1799e402", "command": "kill 99999", "cwd": "/workspace", "verdict": {"decision": "DECISION_ASK", "finding": {"risk": "RISK_P1", "rule": "kill", "reason": "signals a process", "words": "kill 99999"}, "wall": "WALL_GATE"}, "digest": "e64277ff337b84acdc1ceba7f9b07207961daaace87a3dcc2abd87b6540cb74d"}', 1798617172.4284294, 1798620772.4284294, 1798617232.4641347, 'REJECTED', 1798617172.4641347, 'first', '', 'it''s not ours', false, false, 10);
INSERT INTO public.tickets VALUES (3, 'a0b8364071b8', 'default', 'staged', '', '', '', 'a4c67802514fa976541ca88df988a61929c678d9504829ae07692320f777ca81', '', '{"changes": {"digest": "a4c67802514fa976541ca88df988a61929c678d9504829ae07692320f777ca81", "added": 3, "sizeBytes": "4", "changes": [{"path": "gone", "kind": "KIND_ADDED", "newMode": 33188, "sizeBytes": "2", "diff": "@@ -0,0 +1 @@\n+2\n"}, {"path": "tree", "kind": "KIND_ADDED", "newMode": 16877}, {"path": "tree/old", "kind": "KIND_ADDED", "newMode": 33188, "sizeBytes": "2", "diff": "@@ -0,0 +1 @@\n+1\n"}], "restarts": true, "applied": true, "problem": ""}, "paths": [], "exclude": [], "include_ignored": false, "merge": false, "branch": "", "restart": "5db181069ed7278a", "in_place": false}', 1798617172.594055, 1798620772.594055, 1798620832.6125147, 'APPROVED', 1798617172.6125147, 'first', '', '', false, false, 17);
INSERT INTO public.tickets VALUES (4, '6afb103420fc', 'default', 'running', 'fc744999d48b13c6', '46a9fe5e709786f3e516ae88c6c32426', 'e81fdef9f65a', '4cec5c78064332cb27554f57f7be0623a2a20d6aede690518916fa1d82d3cbe8', 'rm.delete-missing', '{"actionId": "e81fdef9f65a", "command": "rm -f absent", "cwd": "/workspace", "verdict": {"decision": "DECISION_ASK", "finding": {"risk": "RISK_P1", "rule": "rm.delete-missing", "reason": "deletes /workspace/absent, which isn''t there yet", "words": "rm -f absent"}, "wall": "WALL_GATE"}, "digest": "4cec5c78064332cb27554f57f7be0623a2a20d6aede690518916fa1d82d3cbe8"}', 1798617172.9530387, 1798620772.9530387, 1798620832.9530387, 'PENDING', NULL, '', '', '', false, false, 21);
SELECT pg_catalog.setval('public.api_keys_position_seq', 3, true);
SELECT pg_catalog.setval('public.artifacts_position_seq', 1, false);
SELECT pg_catalog.setval('public.sandboxes_position_seq', 4, true);
SELECT pg_catalog.setval('public.tasks_position_seq', 5, true);
SELECT pg_catalog.setval('public.tickets_position_seq', 4, true);
ALTER TABLE ONLY public.agent_cursors
    ADD CONSTRAINT agent_cursors_pkey PRIMARY KEY (sandbox_id);
ALTER TABLE ONLY public.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.api_keys
    ADD CONSTRAINT api_keys_id_key UNIQUE (id);
ALTER TABLE ONLY public.api_keys
    ADD CONSTRAINT api_keys_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY public.api_keys
    ADD CONSTRAINT api_keys_token_hash_key UNIQUE (token_hash);
ALTER TABLE ONLY public.artifacts
    ADD CONSTRAINT artifacts_id_key UNIQUE (id);
ALTER TABLE ONLY public.artifacts
    ADD CONSTRAINT artifacts_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY public.audit_records
    ADD CONSTRAINT audit_records_pkey PRIMARY KEY (tenant, sequence);
ALTER TABLE ONLY public.chats
    ADD CONSTRAINT chats_pkey PRIMARY KEY (tenant, chat_id);
ALTER TABLE ONLY public.chats
    ADD CONSTRAINT chats_storage_id_key UNIQUE (storage_id);
ALTER TABLE ONLY public.installation
    ADD CONSTRAINT installation_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.leases
    ADD CONSTRAINT leases_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.sandboxes
    ADD CONSTRAINT sandboxes_id_key UNIQUE (id);
ALTER TABLE ONLY public.sandboxes
    ADD CONSTRAINT sandboxes_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY public.spares
    ADD CONSTRAINT spares_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.task_transitions
    ADD CONSTRAINT task_transitions_pkey PRIMARY KEY (tenant, number);
ALTER TABLE ONLY public.tasks
    ADD CONSTRAINT tasks_id_key UNIQUE (id);
ALTER TABLE ONLY public.tasks
    ADD CONSTRAINT tasks_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY public.tickets
    ADD CONSTRAINT tickets_id_key UNIQUE (id);
ALTER TABLE ONLY public.tickets
    ADD CONSTRAINT tickets_pkey PRIMARY KEY ("position");
CREATE INDEX artifacts_by_chat ON public.artifacts USING btree (tenant, chat_id, "position");
CREATE INDEX artifacts_by_request ON public.artifacts USING btree (tenant, request_id);
CREATE INDEX audit_records_by_chat ON public.audit_records USING btree (tenant, chat_id, sequence);
CREATE INDEX ix_artifacts_sha256 ON public.artifacts USING btree (sha256);
CREATE INDEX ix_chats_idle_since ON public.chats USING btree (idle_since);
CREATE INDEX ix_chats_staged_folder ON public.chats USING btree (staged_folder);
CREATE INDEX ix_leases_sandbox_id ON public.leases USING btree (sandbox_id);
CREATE INDEX ix_task_transitions_task_id ON public.task_transitions USING btree (task_id);
CREATE INDEX ix_tasks_end_time ON public.tasks USING btree (end_time);
CREATE INDEX ix_tickets_sandbox_id ON public.tickets USING btree (sandbox_id);
CREATE INDEX ix_tickets_undelivered ON public.tickets USING btree (undelivered);
CREATE INDEX leases_by_key ON public.leases USING btree (key_id, expire_time);
CREATE UNIQUE INDEX one_active_key_for_a_name ON public.api_keys USING btree (tenant, name) WHERE (revoke_time IS NULL);
CREATE UNIQUE INDEX one_live_sandbox_for_a_chat ON public.sandboxes USING btree (tenant, chat_id) WHERE (end_time IS NULL);
CREATE UNIQUE INDEX one_task_for_a_request ON public.tasks USING btree (tenant, request_id);
CREATE INDEX sandboxes_by_age ON public.sandboxes USING btree (tenant, create_time);
CREATE INDEX sandboxes_by_chat ON public.sandboxes USING btree (tenant, chat_id, "position");
CREATE INDEX sandboxes_by_expiry ON public.sandboxes USING btree (end_time, expire_time);
CREATE INDEX tasks_by_begun ON public.tasks USING btree (agent, begun, tenant);
CREATE INDEX tasks_by_chat ON public.tasks USING btree (tenant, chat_id, agent, turn);
CREATE INDEX tasks_by_chat_and_state ON public.tasks USING btree (tenant, chat_id, state, "position");
CREATE INDEX tasks_by_claim ON public.tasks USING btree (agent, claimed, due_time);
CREATE INDEX tasks_by_due_time ON public.tasks USING btree (due_time, agent, tenant);
CREATE INDEX tasks_by_state ON public.tasks USING btree (tenant, state, "position");
CREATE INDEX tasks_by_turn ON public.tasks USING btree (agent, tenant, turn, "position");
CREATE INDEX tickets_by_expiry ON public.tickets USING btree (state, expire_time);
CREATE INDEX tickets_by_revision ON public.tickets USING btree (tenant, revision);
ALTER TABLE ONLY public.leases
    ADD CONSTRAINT leases_sandbox_id_fkey FOREIGN KEY (sandbox_id) REFERENCES public.sandboxes(id);
ALTER TABLE ONLY public.task_transitions
    ADD CONSTRAINT task_transitions_task_id_fkey FOREIGN KEY (task_id) REFERENCES public.tasks(id);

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
    revoked boolean NOT NULL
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
    version bigint NOT NULL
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
INSERT INTO public.agent_cursors VALUES ('a4014e87731bfea7', '4a5be47526eee536aecbf2061a06c5fd', 9);
INSERT INTO public.agent_cursors VALUES ('e895d4333110118b', 'eb95c05a379ca1f72c75a1fdc787b50e', 2);
INSERT INTO public.agent_cursors VALUES ('7d3ee2afc5260929', 'a48bc37a456abd1f1615f1c636a9f017', 1);
INSERT INTO public.alembic_version VALUES ('0005');
INSERT INTO public.api_keys VALUES (1, '98327543c4da77c2', 'first', 'default', '["ADMIN", "OPERATOR", "SERVICE"]', '08c06cbd4bd28c927814c2c5ae21c0517584a5aa0274fd27faa1236d5794e4b0', 1798579953.6902997, NULL, true);
INSERT INTO public.api_keys VALUES (2, 'abc5d2e651a2f3a8', 'retired', 'default', '["SERVICE"]', 'd5d6d24a9592d21d0e6ef7729e80925aa999db444ce6f54cb730c544d4a77bd6', 1798579953.738793, 1798579953.7457452, false);
INSERT INTO public.api_keys VALUES (3, '9726a912c0b90473', 'desk', 'default', '["OPERATOR"]', '3561d4269e009afd4142b134779b3f4149d4bc151d3fabf492ee90caa4639ec8', 1798579953.75588, NULL, false);
INSERT INTO public.audit_records VALUES ('default', 1, 1798579954.474638, 'verdict', 'чат/1', 'a4014e87731bfea7', '6550524a4e71', '{"action": "entrypoint", "command": "sleep 3000", "decision": "allow", "class": "P2", "rule": "entrypoint", "words": "sleep 3000"}', 'c2677564953a86c2b16c71e0d9dbcc9bf1aed5ae42e76e974c4a6a498de8632b');
INSERT INTO public.audit_records VALUES ('default', 2, 1798579954.488294, 'verdict', 'чат/1', 'a4014e87731bfea7', '63b437b44899', '{"action": "command", "command": "echo kept > notes; echo mine > ~/profile", "lease": "7888b379c2a7a264", "decision": "allow", "class": "P2", "rule": "redirect.create", "words": "echo kept > notes"}', 'dd788aac3c252a32f151e6c317dc27c08bc03878e2b4d4711c2be24fa20f3319');
INSERT INTO public.audit_records VALUES ('default', 3, 1798579954.492368, 'outcome', 'чат/1', 'a4014e87731bfea7', '63b437b44899', '{"outcome": "exited", "exit_code": "0"}', 'aceabb8adb83ef31b22dc25295c90418ac482dfb38362c1103a69c962307b143');
INSERT INTO public.audit_records VALUES ('default', 4, 1798579954.567509, 'verdict', 'чат/1', 'a4014e87731bfea7', '25a44ce11d8d', '{"action": "command", "command": "git push", "lease": "7888b379c2a7a264", "decision": "deny", "class": "P2", "rule": "policy: git push", "words": "git push"}', '3b85df45262c2ad7f529b1aae4e6e024ff03b54468c9f323b1ca9544a4bc8d1c');
INSERT INTO public.audit_records VALUES ('default', 5, 1798579954.567566, 'outcome', 'чат/1', 'a4014e87731bfea7', '25a44ce11d8d', '{"outcome": "refused", "exit_code": "126", "message": "denied: the policy says to deny `git push`"}', '9b8a58708bc24deb5d7ef7275310cee81b5078a6ff3dbbc23a2fda8272270be4');
INSERT INTO public.audit_records VALUES ('default', 6, 1798579954.570276, 'verdict', 'чат/1', 'a4014e87731bfea7', 'eed63c586579', '{"action": "command", "command": "rm -f absent", "lease": "7888b379c2a7a264", "decision": "ask", "class": "P1", "rule": "rm.delete-missing", "words": "rm -f absent", "ticket": "78076c13ee14"}', 'b2512589131f667b7ba265547da0a74c0b34db6d80a6d9471cb76225b9fa722b');
INSERT INTO public.audit_records VALUES ('default', 7, 1798579954.620738, 'decision', 'чат/1', 'a4014e87731bfea7', 'eed63c586579', '{"ticket": "78076c13ee14", "decision": "approved", "decider": "first", "comment": "fine", "digest": "22850c0a632c99831f633771ebf55cd20e4ba7d22d434fea7a23718888151e9c", "remembered_rule": "rm.delete-missing", "on_behalf_of": "@operator:example.org"}', '09a8faaa6e07e9676177b23ce4a65e257be226cb520d127c3d68f3fceae6afb6');
INSERT INTO public.audit_records VALUES ('default', 8, 1798579954.647887, 'outcome', 'чат/1', 'a4014e87731bfea7', 'eed63c586579', '{"outcome": "exited", "exit_code": "0", "ticket": "78076c13ee14"}', 'bb029582cd8a20c8cb973382ac52cdb83e6d23d284bfaf882c01c863fb658480');
INSERT INTO public.audit_records VALUES ('default', 9, 1798579954.659026, 'verdict', 'чат/1', 'a4014e87731bfea7', 'c2eb1052ebf9', '{"action": "command", "command": "kill 99999", "lease": "7888b379c2a7a264", "decision": "ask", "class": "P1", "rule": "kill", "words": "kill 99999", "ticket": "5f8dd4f7b880"}', '5c1651e66d3c2a704e5a27460a5cf8a9e78e5025eac84731b41f5aa0c384fb0f');
INSERT INTO public.audit_records VALUES ('default', 10, 1798579954.704958, 'decision', 'чат/1', 'a4014e87731bfea7', 'c2eb1052ebf9', '{"ticket": "5f8dd4f7b880", "decision": "rejected", "decider": "first", "comment": "it''s not ours", "digest": "5da33193ce376fb2b099cf328b0b4a7e1f352a4870bb323714629a01feb2a813"}', '8c71c7ef668dc1be6f3c6bc4fc35082af121864439720b976759de940dc07f74');
INSERT INTO public.audit_records VALUES ('default', 11, 1798579954.71208, 'outcome', 'чат/1', 'a4014e87731bfea7', 'c2eb1052ebf9', '{"outcome": "refused", "exit_code": "126", "message": "rejected by first: it''s not ours", "ticket": "5f8dd4f7b880"}', '66cbb9dd8fba7d6413b8c9207113b92652b1e8897843f5162cd379091b91ad04');
INSERT INTO public.audit_records VALUES ('default', 12, 1798579954.990296, 'changes', 'staged', '', '', '{"outcome": "proposed", "key": "first", "ticket": "b9dddf0c4034"}', '0a1ee2fc9928dd67a536a41ff58f4aaace358a9581a7b9d5a4d1ee09b72f4382');
INSERT INTO public.audit_records VALUES ('default', 13, 1798579955.009043, 'decision', 'staged', '', '', '{"ticket": "b9dddf0c4034", "decision": "approved", "decider": "first", "digest": "dbef0a9bc6ee6cbfdd9a262cde5c8c6b7e44e7cf9d70c108a8bf5220c57a7439"}', 'b08bf4d2982e148edd120ea2eeb8df28ea915ba08e0b9d55c5aac5cc0041693f');
INSERT INTO public.audit_records VALUES ('default', 14, 1798579954.956007, 'verdict', 'staged', 'e895d4333110118b', '788c8f2fa1ba', '{"action": "command", "command": "mkdir tree; echo 1 > tree/old; echo 2 > gone", "lease": "4d011f4f9f9ac120", "decision": "allow", "class": "P2", "rule": "mkdir.create", "words": "mkdir tree"}', '3ed2d3e9df8d251273ee798b89a49e57aeb7bb44ee5d533ce5b8e5361640a9e7');
INSERT INTO public.audit_records VALUES ('default', 15, 1798579954.963728, 'outcome', 'staged', 'e895d4333110118b', '788c8f2fa1ba', '{"outcome": "exited", "exit_code": "0"}', 'abdd829f8c3ef416052c9ca2dd3f81de9bf85d8fc90f27627b72f327af5de364');
INSERT INTO public.audit_records VALUES ('default', 16, 1798579955.049786, 'stop', 'staged', 'e895d4333110118b', '', '{"reason": "it was stopped"}', '4bfbb84343fa1f55566e101bf1d0c4d902484cc246bc4122f254cbea2e2ed237');
INSERT INTO public.audit_records VALUES ('default', 17, 1798579955.170323, 'changes', 'staged', '', '', '{"outcome": "applied", "ticket": "b9dddf0c4034"}', '834a0f0cca7a1385a8364d0b469bcc75cd1dc1a654d914be72a6381d29b96c27');
INSERT INTO public.audit_records VALUES ('default', 18, 1798579955.190619, 'verdict', 'staged', 'e895d4333110118b', 'd691d082c8a7', '{"action": "command", "command": "echo 3 > new; ln -s new link; rm gone", "lease": "4d011f4f9f9ac120", "decision": "allow", "class": "P2", "rule": "redirect.create", "words": "echo 3 > new"}', 'dd7bdb73e758af327154d07c02a4cd41dbb815902d1598725f4f8a24f9a89709');
INSERT INTO public.audit_records VALUES ('default', 19, 1798579955.197059, 'outcome', 'staged', 'e895d4333110118b', 'd691d082c8a7', '{"outcome": "exited", "exit_code": "0"}', 'ef9a6b7ad620948b45f05b415375952a5debdc010b7a4eae76b95a6ba3ebd556');
INSERT INTO public.audit_records VALUES ('default', 20, 1798579955.24416, 'stop', 'staged', 'e895d4333110118b', '', '{"reason": "its last lease was revoked"}', '03efe8d59744ba98ea069ad2fd8a9ad906534103e972188a07386a7e3adae9d3');
INSERT INTO public.audit_records VALUES ('default', 21, 1798579955.338255, 'verdict', 'running', '7d3ee2afc5260929', '0471cb0915ed', '{"action": "command", "command": "rm -f absent", "lease": "cbd9783a0c3d5200", "decision": "ask", "class": "P1", "rule": "rm.delete-missing", "words": "rm -f absent", "ticket": "3bf89ee16740"}', '134ec5332156608a3ddd7667b6224261ac94a17d364934371c082b8b2a620af7');
INSERT INTO public.audit_records VALUES ('default', 22, 1798579955.470878, 'stop', 'stopped', '30d6da1dd508bcd5', '', '{"reason": "it was stopped"}', 'abf032c1e3f169ce6c0fb0ef032024b0ecd83438b8df4658bb05f928bd7b5f47');
INSERT INTO public.chats VALUES ('default', 'чат/1', 'aa13f2946d0d174e', NULL, NULL);
INSERT INTO public.chats VALUES ('default', 'staged', 'fa28035c55c9e385', 1798579955.2510574, '');
INSERT INTO public.chats VALUES ('default', 'running', 'c69d952acfdf1af8', NULL, NULL);
INSERT INTO public.chats VALUES ('default', 'stopped', 'bb75994d334f07f2', NULL, NULL);
INSERT INTO public.installation VALUES ('56b92594');
INSERT INTO public.leases VALUES ('7888b379c2a7a264', 'a4014e87731bfea7', '98327543c4da77c2', 'cd80ac2428897e1058a2c2ea09168103b408af7516befa3be28bca5509f4239c', '["EXECUTE", "READ", "WRITE"]', 900, 1798579953.7699692, 1798579954.8306544, '3e524709346df6830670859b8e2230d0', true);
INSERT INTO public.leases VALUES ('4d011f4f9f9ac120', 'e895d4333110118b', '98327543c4da77c2', 'e001927e09b6938f4e2304be05083be4a777021708486cdfdfd7fe5c35c42112', '["EXECUTE", "READ", "WRITE"]', 900, 1798579954.845806, 1798579955.2088664, '21aececffca64e0b5e55f0a12c243b4e', true);
INSERT INTO public.leases VALUES ('cbd9783a0c3d5200', '7d3ee2afc5260929', '98327543c4da77c2', '1235f74151343fe2c0ea2c16b89d7bc141d86b28028b5b1055348abb4091c424', '["EXECUTE", "READ", "WRITE"]', 900, 1798579955.2787046, 1798580855.2787046, 'e39a98bb94028d81cebc61b9a6d4f664', false);
INSERT INTO public.leases VALUES ('b4d3f485a45f1135', '30d6da1dd508bcd5', '98327543c4da77c2', 'cde15db8b644aa3bfb9ea26beb16f5664a38c0f79a1e65f18466b4ca78394f14', '["EXECUTE", "READ", "WRITE"]', 900, 1798579955.3830261, 1798580855.3830261, '467e2bfde446e9b9877ded0944f48a14', false);
INSERT INTO public.sandboxes VALUES (3, '7d3ee2afc5260929', 'default', 'running', '', 'c69d952acfdf1af8', '{"policy": {"profile": "default", "isolation": 1, "backend": "process", "read_only": [], "read_write": [], "copy_on_write": [], "denied": [], "staged": false, "workspace_path": 1, "checkpoints": 1, "network": 1, "allow": [], "upstreams": [], "commands": 2, "rules": [], "on_expiry": 1}, "workspace": "", "host_paths": {}}', 'RUNNING', '', 'unix:///var/lib/sandward/run/56b92594/7d3ee2afc5260929/agent.sock', 1798579955.2786798, 1798580855.2787046, 1799184755.2786798, NULL, NULL, '', 'e7c7e8cf', 1, 1);
INSERT INTO public.sandboxes VALUES (1, 'a4014e87731bfea7', 'default', 'чат/1', 'helper', 'aa13f2946d0d174e', '{"policy": {"profile": "default", "isolation": 1, "backend": "process", "read_only": ["/usr/share"], "read_write": [], "copy_on_write": [], "denied": ["/workspace/.env"], "staged": false, "workspace_path": 1, "checkpoints": 1, "network": 2, "allow": ["*.example.com:443"], "upstreams": [], "tools": ["read", "shell"], "entrypoint": {"argv": ["sleep", "3000"], "port": 0, "ready_timeout": 30.0}, "commands": 2, "rules": [{"match": "git push", "decision": 1}], "on_expiry": 1}, "workspace": "", "host_paths": {"/usr/share": "/usr/share"}}', 'RUNNING', '', 'unix:///var/lib/sandward/run/56b92594/a4014e87731bfea7/agent.sock', 1798579953.7699258, 1798579953.7699258, 1799184753.7699258, NULL, NULL, '', 'e7c7e8cf', 2, 2);
INSERT INTO public.sandboxes VALUES (4, '30d6da1dd508bcd5', 'default', 'stopped', '', 'bb75994d334f07f2', '{"policy": {"profile": "default", "isolation": 1, "backend": "process", "read_only": [], "read_write": [], "copy_on_write": [], "denied": [], "staged": false, "workspace_path": 1, "checkpoints": 1, "network": 1, "allow": [], "upstreams": [], "commands": 2, "rules": [], "on_expiry": 1}, "workspace": "", "host_paths": {}}', 'STOPPED', '', '', 1798579955.383008, 1798580855.3830261, 1799184755.383008, NULL, NULL, '', 'e7c7e8cf', 1, 3);
INSERT INTO public.sandboxes VALUES (2, 'e895d4333110118b', 'default', 'staged', '', 'fa28035c55c9e385', '{"policy": {"profile": "default", "isolation": 1, "backend": "process", "read_only": [], "read_write": [], "copy_on_write": [], "denied": [], "staged": true, "workspace_path": 1, "checkpoints": 1, "network": 1, "allow": [], "upstreams": [], "commands": 2, "rules": [], "on_expiry": 1}, "workspace": "", "host_paths": {}}', 'DELETED', 'its last lease was revoked', '', 1798579954.8457851, 1798579954.8457851, 1799184754.8457851, 1798579955.2510574, NULL, '', 'e7c7e8cf', 2, 8);
INSERT INTO public.task_counter VALUES (20, '{"a": "default"}');
INSERT INTO public.task_transitions VALUES ('default', 1, '6b3426f3f9aab49f8294', 'INIT');
INSERT INTO public.task_transitions VALUES ('default', 2, '6b3426f3f9aab49f8294', 'AGENT_A_WORKING');
INSERT INTO public.task_transitions VALUES ('default', 3, '6b3426f3aade2a8acd09', 'INIT');
INSERT INTO public.task_transitions VALUES ('default', 4, '6b3426f3aade2a8acd09', 'AGENT_A_WORKING');
INSERT INTO public.task_transitions VALUES ('default', 5, '6b3426f3f9aab49f8294', 'COMPLETED');
INSERT INTO public.task_transitions VALUES ('default', 6, '6b3426f3ce58185f3ea5', 'INIT');
INSERT INTO public.task_transitions VALUES ('default', 7, '6b3426f3ce58185f3ea5', 'AGENT_A_WORKING');
INSERT INTO public.task_transitions VALUES ('default', 8, '6b3426f3aade2a8acd09', 'HUMAN_WORKING');
INSERT INTO public.task_transitions VALUES ('default', 9, '6b3426f341e78b16ed33', 'INIT');
INSERT INTO public.task_transitions VALUES ('default', 10, '6b3426f341e78b16ed33', 'AGENT_A_WORKING');
INSERT INTO public.task_transitions VALUES ('default', 11, '6b3426f3ce58185f3ea5', 'HUMAN_WORKING');
INSERT INTO public.task_transitions VALUES ('default', 12, '6b3426f38b327f11d03a', 'INIT');
INSERT INTO public.task_transitions VALUES ('default', 13, '6b3426f38b327f11d03a', 'AGENT_A_WORKING');
INSERT INTO public.task_transitions VALUES ('default', 14, '6b3426f341e78b16ed33', 'HUMAN_WORKING');
INSERT INTO public.task_transitions VALUES ('default', 15, '6b3426f38b327f11d03a', 'HUMAN_WORKING');
INSERT INTO public.task_transitions VALUES ('default', 16, '6b3426f3aade2a8acd09', 'COMPLETED');
INSERT INTO public.task_transitions VALUES ('default', 17, '6b3426f3ce58185f3ea5', 'FAILED');
INSERT INTO public.task_transitions VALUES ('default', 18, '6b3426f341e78b16ed33', 'CANCELLED');
INSERT INTO public.task_transitions VALUES ('default', 19, '6b3426f38b327f11d03a', 'HUMAN_WORKING');
INSERT INTO public.task_transitions VALUES ('default', 20, '6b3426f38b327f11d03a', 'HUMAN_WORKING');
INSERT INTO public.tasks VALUES (1, '6b3426f3f9aab49f8294', 'default', 'чат/1', '{''add'': [2, 3]}', 'COMPLETED', '', 1, NULL, false, false, 3, 1798579955.489147, 1798579955.534444, '{"id":"6b3426f3f9aab49f8294","tenant":"default","input":{"add":[2,3]},"chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798579955.489147,"update_time":1798579955.534444,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"{''add'': [2, 3]}","request_digest":"eeefa1c8673afa65a3e282948e726f8c60d059319f40a5eaa8679843efebc2ac","trace_parent":"","human_timeout":null,"state":4,"stage":0,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798579955.5028355,"end_time":1798579955.534444,"error":"","context":{}}],"result":{"sum":5},"reason":"","claimant":"","on_behalf_of":"","follow_ups":[],"progress":null,"due_time":null,"claimed":false,"fence":3,"transitions":[]}');
INSERT INTO public.tasks VALUES (2, '6b3426f3aade2a8acd09', 'default', 'чат/1', 'a', 'COMPLETED', '', 2, NULL, false, false, 4, 1798579955.5174522, 1798579955.6486483, '{"id":"6b3426f3aade2a8acd09","tenant":"default","input":"a","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798579955.5174522,"update_time":1798579955.6486483,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"a","request_digest":"95e464066af3b6d859b6826bfa56aade72e94b9279d744fd86df0ab98be0098e","trace_parent":"","human_timeout":null,"state":4,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798579955.5246906,"end_time":1798579955.5528755,"error":"not arithmetic","context":{"tried":["adding"]}},{"agent":"human","number":1,"start_time":1798579955.5528755,"end_time":1798579955.6486483,"error":"","context":{"operator":"first","on_behalf_of":"@operator:example.org"}}],"result":{"text":"done by hand"},"reason":"","claimant":"first","on_behalf_of":"@operator:example.org","follow_ups":[],"progress":null,"due_time":null,"claimed":false,"fence":4,"transitions":[]}');
INSERT INTO public.tasks VALUES (3, '6b3426f3ce58185f3ea5', 'default', 'чат/1', 'b', 'FAILED', '', 3, NULL, false, false, 4, 1798579955.5393803, 1798579955.6567373, '{"id":"6b3426f3ce58185f3ea5","tenant":"default","input":"b","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798579955.5393803,"update_time":1798579955.6567373,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"b","request_digest":"d90c50f71ab481a2d87beeeee5ad41f70634059f3fc60e1e11606832b5c407de","trace_parent":"","human_timeout":null,"state":5,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798579955.5451458,"end_time":1798579955.5702229,"error":"not arithmetic","context":{"tried":["adding"]}},{"agent":"human","number":1,"start_time":1798579955.5702229,"end_time":1798579955.6567373,"error":"nobody could","context":{"operator":"first"}}],"result":null,"reason":"nobody could","claimant":"first","on_behalf_of":"","follow_ups":[],"progress":null,"due_time":null,"claimed":false,"fence":4,"transitions":[]}');
INSERT INTO public.tasks VALUES (4, '6b3426f341e78b16ed33', 'default', 'чат/1', 'c', 'CANCELLED', '', 4, NULL, false, false, 4, 1798579955.5567396, 1798579955.6642778, '{"id":"6b3426f341e78b16ed33","tenant":"default","input":"c","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798579955.5567396,"update_time":1798579955.6642778,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"c","request_digest":"ee3e5ce4ace632aa47f7d6ad2af10dd0faf7e03ccd4ef4acfbd9e61b63b63283","trace_parent":"","human_timeout":null,"state":6,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798579955.5622983,"end_time":1798579955.5916138,"error":"not arithmetic","context":{"tried":["adding"]}}],"result":null,"reason":"cancelled by first: no longer wanted","claimant":"","on_behalf_of":"","follow_ups":[],"progress":null,"due_time":null,"claimed":false,"fence":4,"transitions":[]}');
INSERT INTO public.tasks VALUES (5, '6b3426f38b327f11d03a', 'default', 'чат/1', 'd', 'HUMAN_WORKING', '', 5, NULL, false, false, 5, 1798579955.5737472, NULL, '{"id":"6b3426f38b327f11d03a","tenant":"default","input":"d","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798579955.5737472,"update_time":1798579955.6772876,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"d","request_digest":"315c94427aefa22c9f327522123face45a4c6152d76e6bd7d63a7077e792a2ab","trace_parent":"","human_timeout":null,"state":3,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798579955.5797896,"end_time":1798579955.6023154,"error":"not arithmetic","context":{"tried":["adding"]}}],"result":null,"reason":"","claimant":"first","on_behalf_of":"","follow_ups":[{"text":"any news?","create_time":1798579955.6708913,"request_id":""}],"progress":null,"due_time":null,"claimed":false,"fence":5,"transitions":[]}');
INSERT INTO public.tickets VALUES (1, '78076c13ee14', 'default', 'чат/1', 'a4014e87731bfea7', '4a5be47526eee536aecbf2061a06c5fd', 'eed63c586579', '22850c0a632c99831f633771ebf55cd20e4ba7d22d434fea7a23718888151e9c', 'rm.delete-missing', '{"actionId": "eed63c586579", "command": "rm -f absent", "cwd": "/workspace", "verdict": {"decision": "DECISION_ASK", "finding": {"risk": "RISK_P1", "rule": "rm.delete-missing", "reason": "deletes /workspace/absent, which isn''t there yet", "words": "rm -f absent"}}, "digest": "22850c0a632c99831f633771ebf55cd20e4ba7d22d434fea7a23718888151e9c"}', 1798579954.5810878, 1798583554.5810878, 1798580014.6579068, 'APPROVED', 1798579954.6207378, 'first', '@operator:example.org', 'fine', true, false, 7);
INSERT INTO public.tickets VALUES (3, 'b9dddf0c4034', 'default', 'staged', '', '', '', 'dbef0a9bc6ee6cbfdd9a262cde5c8c6b7e44e7cf9d70c108a8bf5220c57a7439', '', '{"changes": {"digest": "dbef0a9bc6ee6cbfdd9a262cde5c8c6b7e44e7cf9d70c108a8bf5220c57a7439", "added": 3, "sizeBytes": "4", "changes": [{"path": "gone", "kind": "KIND_ADDED", "newMode": 33188, "sizeBytes": "2", "diff": "@@ -0,0 +1 @@\n+2\n"}, {"path": "tree", "kind": "KIND_ADDED", "newMode": 16877}, {"path": "tree/old", "kind": "KIND_ADDED", "newMode": 33188, "sizeBytes": "2", "diff": "@@ -0,0 +1 @@\n+1\n"}], "applied": true, "problem": ""}, "paths": [], "restart": "e895d4333110118b"}', 1798579954.985382, 1798583554.985382, 1798583615.009043, 'APPROVED', 1798579955.009043, 'first', '', '', false, false, 17);
INSERT INTO public.tickets VALUES (2, '5f8dd4f7b880', 'default', 'чат/1', 'a4014e87731bfea7', '4a5be47526eee536aecbf2061a06c5fd', 'c2eb1052ebf9', '5da33193ce376fb2b099cf328b0b4a7e1f352a4870bb323714629a01feb2a813', 'kill', '{"actionId": "c2eb1052ebf9", "command": "kill 99999", "cwd": "/workspace", "verdict": {"decision": "DECISION_ASK", "finding": {"risk": "RISK_P1", "rule": "kill", "reason": "signals a process", "words": "kill 99999"}}, "digest": "5da33193ce376fb2b099cf328b0b4a7e1f352a4870bb323714629a01feb2a813"}', 1798579954.6692243, 1798583554.6692243, 1798580014.7049575, 'REJECTED', 1798579954.7049575, 'first', '', 'it''s not ours', false, false, 10);
INSERT INTO public.tickets VALUES (4, '3bf89ee16740', 'default', 'running', '7d3ee2afc5260929', 'a48bc37a456abd1f1615f1c636a9f017', '0471cb0915ed', '7c214cda780e820475ac4a1d9de13d532beb219375bab9fddadf12cdeb946b0a', 'rm.delete-missing', '{"actionId": "0471cb0915ed", "command": "rm -f absent", "cwd": "/workspace", "verdict": {"decision": "DECISION_ASK", "finding": {"risk": "RISK_P1", "rule": "rm.delete-missing", "reason": "deletes /workspace/absent, which isn''t there yet", "words": "rm -f absent"}}, "digest": "7c214cda780e820475ac4a1d9de13d532beb219375bab9fddadf12cdeb946b0a"}', 1798579955.3442209, 1798583555.3442209, 1798583615.3442209, 'PENDING', NULL, '', '', '', false, false, 21);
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

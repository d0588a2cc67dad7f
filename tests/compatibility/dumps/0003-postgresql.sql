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
    last_number bigint NOT NULL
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
ALTER TABLE ONLY public.sandboxes ALTER COLUMN "position" SET DEFAULT nextval('public.sandboxes_position_seq'::regclass);
ALTER TABLE ONLY public.tasks ALTER COLUMN "position" SET DEFAULT nextval('public.tasks_position_seq'::regclass);
ALTER TABLE ONLY public.tickets ALTER COLUMN "position" SET DEFAULT nextval('public.tickets_position_seq'::regclass);
INSERT INTO public.agent_cursors VALUES ('797d7b90b76cea69', '603a7f81c7425283faca5cce10af17c8', 9);
INSERT INTO public.agent_cursors VALUES ('015494e4cef3d57b', '5d4ef36ed56cd77d0b89770910041647', 2);
INSERT INTO public.agent_cursors VALUES ('ac80833ebecdf3e4', '42dc1cf11c7139f6a4868afdfe2c76ae', 1);
INSERT INTO public.alembic_version VALUES ('0003');
INSERT INTO public.api_keys VALUES (1, '1716b9f490d4a639', 'first', 'default', '["ADMIN", "OPERATOR", "SERVICE"]', '08c06cbd4bd28c927814c2c5ae21c0517584a5aa0274fd27faa1236d5794e4b0', 1798275502.6901834, NULL, true);
INSERT INTO public.api_keys VALUES (2, 'cfba528fbcf83a3e', 'retired', 'default', '["SERVICE"]', '7b0826460894a21953f71aa4cc20be41bd851295adb4fab1137264ac824f8bdc', 1798275502.7606575, 1798275502.7706282, false);
INSERT INTO public.api_keys VALUES (3, '6a793cd767034aea', 'desk', 'default', '["OPERATOR"]', 'a1aca02ef0cb4bbdd94aabc86def4000bf6f33443ab45db5768e1440dea4d0b9', 1798275502.7837634, NULL, false);
INSERT INTO public.audit_records VALUES ('default', 1, 1798275503.097027, 'verdict', 'чат/1', '797d7b90b76cea69', '2b9f8bcc624b', '{"action": "entrypoint", "command": "sleep 3000", "decision": "allow", "class": "P2", "rule": "entrypoint", "words": "sleep 3000"}', '859032fdf984dec88a7d093b627fdb45c18b03b6b2a7c2f8d1f7015cc9325658');
INSERT INTO public.audit_records VALUES ('default', 2, 1798275503.113254, 'verdict', 'чат/1', '797d7b90b76cea69', '779b69821e17', '{"action": "command", "command": "echo kept > notes; echo mine > ~/profile", "lease": "dad49ddb985a4eb5", "decision": "allow", "class": "P2", "rule": "redirect.create", "words": "echo kept > notes"}', '25a4ae204fa70b5bf174ac670af65eb9ad0bbcef2766c1f45db4cce61f03b2eb');
INSERT INTO public.audit_records VALUES ('default', 3, 1798275503.116651, 'outcome', 'чат/1', '797d7b90b76cea69', '779b69821e17', '{"outcome": "exited", "exit_code": "0"}', '3f5fbe59a3599a651c01a5b60ad341b2ec4111c1245dfdd3c8256eefedffbda2');
INSERT INTO public.audit_records VALUES ('default', 4, 1798275503.208865, 'verdict', 'чат/1', '797d7b90b76cea69', '61f9dfaaf177', '{"action": "command", "command": "git push", "lease": "dad49ddb985a4eb5", "decision": "deny", "class": "P2", "rule": "policy: git push", "words": "git push"}', '838d23a6911a95e455fafa0b8abdcf3cd5a0b26d0b769f176e44a38193c86df7');
INSERT INTO public.audit_records VALUES ('default', 5, 1798275503.208937, 'outcome', 'чат/1', '797d7b90b76cea69', '61f9dfaaf177', '{"outcome": "refused", "exit_code": "126", "message": "denied: the policy says to deny `git push`"}', '954d196009234a2a07de68c17ee55ef4f17759fe0f668f713c90b11e57af6fdf');
INSERT INTO public.audit_records VALUES ('default', 6, 1798275503.213489, 'verdict', 'чат/1', '797d7b90b76cea69', '1d9a9b0dad46', '{"action": "command", "command": "rm -f absent", "lease": "dad49ddb985a4eb5", "decision": "ask", "class": "P1", "rule": "rm.delete-missing", "words": "rm -f absent", "ticket": "915f7fa7d951"}', 'faf4e837b097755d18c2d8e87c10f855b9cd5976af78652a0b2685dca71c2982');
INSERT INTO public.audit_records VALUES ('default', 7, 1798275503.274314, 'decision', 'чат/1', '797d7b90b76cea69', '1d9a9b0dad46', '{"ticket": "915f7fa7d951", "decision": "approved", "decider": "first", "comment": "fine", "digest": "07e3e6ac8ecded11e9202f3577fce7b48538629f121674f0b74a1aa2b121d024", "remembered_rule": "rm.delete-missing", "on_behalf_of": "@operator:example.org"}', '1854bf7bc430e9e4c9191232346adb4575778b405b6f6216217b9b68d98edfb9');
INSERT INTO public.audit_records VALUES ('default', 8, 1798275503.301469, 'outcome', 'чат/1', '797d7b90b76cea69', '1d9a9b0dad46', '{"outcome": "exited", "exit_code": "0", "ticket": "915f7fa7d951"}', '345b842e42fb62cdb3c0e57fa62a2a3f0f331ef1ef12846f3e70fefaec5783cd');
INSERT INTO public.audit_records VALUES ('default', 9, 1798275503.315529, 'verdict', 'чат/1', '797d7b90b76cea69', '1a69c54663a9', '{"action": "command", "command": "kill 99999", "lease": "dad49ddb985a4eb5", "decision": "ask", "class": "P1", "rule": "kill", "words": "kill 99999", "ticket": "b2a2c8aa5b17"}', '9b49e5a0e78509ab1db03ca020b8ab1c0f3210dfaf76e1a4ddc697506868e7de');
INSERT INTO public.audit_records VALUES ('default', 10, 1798275503.365598, 'decision', 'чат/1', '797d7b90b76cea69', '1a69c54663a9', '{"ticket": "b2a2c8aa5b17", "decision": "rejected", "decider": "first", "comment": "it''s not ours", "digest": "4858c2699885896e5b2d5367fe6e643e9d17806710db3cb4c3a110e54d8ad6c9"}', '30f1aed86535d66fbf10b1b51deef6a458bc4b2f4a09660e4f1864a02e0a3cab');
INSERT INTO public.audit_records VALUES ('default', 11, 1798275503.373628, 'outcome', 'чат/1', '797d7b90b76cea69', '1a69c54663a9', '{"outcome": "refused", "exit_code": "126", "message": "rejected by first: it''s not ours", "ticket": "b2a2c8aa5b17"}', '0352168d18dfc1606162d745817b53e84eedbccee6772ff35bb5ba093ac0a387');
INSERT INTO public.audit_records VALUES ('default', 12, 1798275503.518798, 'changes', 'staged', '', '', '{"outcome": "proposed", "key": "first", "ticket": "bbb9d451926c"}', 'cf65ece2e92ec17d3cddfc0394878d691332fefb194a6c3976e08da3610a5d6b');
INSERT INTO public.audit_records VALUES ('default', 13, 1798275503.533646, 'decision', 'staged', '', '', '{"ticket": "bbb9d451926c", "decision": "approved", "decider": "first", "digest": "26dca1e3b786a0153446d6c4f2ba7eb568355891178c542e53dda0652b935dc4"}', 'c2730586cee82134dcc664a844c228c2bd64f5a5edbb8cccc4a5af02ce85722d');
INSERT INTO public.audit_records VALUES ('default', 14, 1798275503.491494, 'verdict', 'staged', '015494e4cef3d57b', 'afca70059425', '{"action": "command", "command": "mkdir tree; echo 1 > tree/old; echo 2 > gone", "lease": "06a0c6308998bc7a", "decision": "allow", "class": "P2", "rule": "mkdir.create", "words": "mkdir tree"}', '5f5ec765fa3220a984f6af4258018cf00453e27fee68019aecb006b041a9b1ce');
INSERT INTO public.audit_records VALUES ('default', 15, 1798275503.497746, 'outcome', 'staged', '015494e4cef3d57b', 'afca70059425', '{"outcome": "exited", "exit_code": "0"}', 'be84da6872141c69de0b5d30da532b2ed8b8328361eabc67a47ee9b510ae0fe7');
INSERT INTO public.audit_records VALUES ('default', 16, 1798275503.560845, 'stop', 'staged', '015494e4cef3d57b', '', '{"reason": "it was stopped"}', '19893bfea5fc4f365bc22e1c91801ef136a106c86108a4a2999e9c48ce026a4a');
INSERT INTO public.audit_records VALUES ('default', 17, 1798275503.720297, 'changes', 'staged', '', '', '{"outcome": "applied", "ticket": "bbb9d451926c"}', '28e0b99b7c6bf44ac90f518a5c8963e30b5a25cba1211c47ae81fcaefe802c16');
INSERT INTO public.audit_records VALUES ('default', 18, 1798275503.73364, 'verdict', 'staged', '015494e4cef3d57b', '0d67d496bfbf', '{"action": "command", "command": "echo 3 > new; ln -s new link; rm gone", "lease": "06a0c6308998bc7a", "decision": "allow", "class": "P2", "rule": "redirect.create", "words": "echo 3 > new"}', 'fb749314476f5abb2bc67b505387ca2530b6087c465cfa1f320825bf5bda1970');
INSERT INTO public.audit_records VALUES ('default', 19, 1798275503.741824, 'outcome', 'staged', '015494e4cef3d57b', '0d67d496bfbf', '{"outcome": "exited", "exit_code": "0"}', 'af364b3ec9a5d2f452b26a58edfe7a4ad7bbfb31f00ad181387210e5e8823822');
INSERT INTO public.audit_records VALUES ('default', 20, 1798275503.775314, 'stop', 'staged', '015494e4cef3d57b', '', '{"reason": "its last lease was revoked"}', '4c1210de5a01453bcbfff7bbc5c7e79ecce2d533244ae01e9f5656b8a44baf38');
INSERT INTO public.audit_records VALUES ('default', 21, 1798275503.861376, 'verdict', 'running', 'ac80833ebecdf3e4', '4adca408f3ae', '{"action": "command", "command": "rm -f absent", "lease": "d2dc5644dc3606f6", "decision": "ask", "class": "P1", "rule": "rm.delete-missing", "words": "rm -f absent", "ticket": "af5ee7a224e6"}', 'd94617dd2a4eae28bde8621d65f206a9d6b01e788142a7b3842cd79216111e06');
INSERT INTO public.audit_records VALUES ('default', 22, 1798275503.962344, 'stop', 'stopped', 'f6919689b40ebbee', '', '{"reason": "it was stopped"}', '8be0bc228cbd069d30a2ebbef309fcb6c76f072bdc2cfca3e301244730e793a2');
INSERT INTO public.chats VALUES ('default', 'чат/1', '81c1f1471ebaa395', NULL, NULL);
INSERT INTO public.chats VALUES ('default', 'staged', 'e23f6f9dded0bc17', 1798275503.7874672, '');
INSERT INTO public.chats VALUES ('default', 'running', 'e32b8376db258cd6', NULL, NULL);
INSERT INTO public.chats VALUES ('default', 'stopped', 'dc102fd69c31b98e', NULL, NULL);
INSERT INTO public.installation VALUES ('50e34996');
INSERT INTO public.leases VALUES ('dad49ddb985a4eb5', '797d7b90b76cea69', '1716b9f490d4a639', '2aec2b40b4b1d2356851c205db65f6f1870a1068ad4483ebec48b83746f2f9b9', '["EXECUTE", "READ", "WRITE"]', 900, 1798275502.7978919, 1798276402.7978919, '', true);
INSERT INTO public.leases VALUES ('06a0c6308998bc7a', '015494e4cef3d57b', '1716b9f490d4a639', '422f5320e8b418aa7e6e1037024af10bb823b999e5524e3899d9d5125cd454f3', '["EXECUTE", "READ", "WRITE"]', 900, 1798275503.4162657, 1798276403.4162657, '', true);
INSERT INTO public.leases VALUES ('d2dc5644dc3606f6', 'ac80833ebecdf3e4', '1716b9f490d4a639', '33e75de179afcf1856a60328b7a55acb45c23387a6b33071f8fff052799e16b6', '["EXECUTE", "READ", "WRITE"]', 900, 1798275503.7999682, 1798276403.7999682, '', false);
INSERT INTO public.leases VALUES ('6fcdfa365e297266', 'f6919689b40ebbee', '1716b9f490d4a639', '155a207daa2dac206f9617a9ee471baf31b01a886fd2b2d613694cf3a608061a', '["EXECUTE", "READ", "WRITE"]', 900, 1798275503.8850799, 1798276403.8850799, '', false);
INSERT INTO public.sandboxes VALUES (1, '797d7b90b76cea69', 'default', 'чат/1', 'helper', '81c1f1471ebaa395', '{"policy": {"profile": "default", "isolation": 1, "backend": "process", "read_only": ["/usr/share"], "read_write": [], "denied": ["/workspace/.env"], "staged": false, "network": 2, "allow": ["*.example.com:443"], "upstreams": [], "tools": ["read", "shell"], "entrypoint": {"argv": ["sleep", "3000"], "port": 0, "ready_timeout": 30.0}, "commands": 2, "rules": [{"match": "git push", "decision": 1}]}, "workspace": "", "host_paths": {"/usr/share": "/usr/share"}}', 'RUNNING', '', 'unix:///var/lib/sandward/run/50e34996/797d7b90b76cea69/agent.sock', 1798275502.7978635, 1798275502.7978635, 1798880302.7978635, NULL, NULL, '', 'e7c7e8cf', 2, 2);
INSERT INTO public.sandboxes VALUES (4, 'f6919689b40ebbee', 'default', 'stopped', '', 'dc102fd69c31b98e', '{"policy": {"profile": "default", "isolation": 1, "backend": "process", "read_only": [], "read_write": [], "denied": [], "staged": false, "network": 1, "allow": [], "upstreams": [], "commands": 2, "rules": []}, "workspace": "", "host_paths": {}}', 'STOPPED', '', '', 1798275503.8850627, 1798276403.8850799, 1798880303.8850627, NULL, NULL, '', 'e7c7e8cf', 1, 3);
INSERT INTO public.sandboxes VALUES (2, '015494e4cef3d57b', 'default', 'staged', '', 'e23f6f9dded0bc17', '{"policy": {"profile": "default", "isolation": 1, "backend": "process", "read_only": [], "read_write": [], "denied": [], "staged": true, "network": 1, "allow": [], "upstreams": [], "commands": 2, "rules": []}, "workspace": "", "host_paths": {}}', 'DELETED', 'its last lease was revoked', '', 1798275503.4162374, 1798275503.4162374, 1798880303.4162374, 1798275503.7874672, NULL, '', 'e7c7e8cf', 2, 8);
INSERT INTO public.sandboxes VALUES (3, 'ac80833ebecdf3e4', 'default', 'running', '', 'e32b8376db258cd6', '{"policy": {"profile": "default", "isolation": 1, "backend": "process", "read_only": [], "read_write": [], "denied": [], "staged": false, "network": 1, "allow": [], "upstreams": [], "commands": 2, "rules": []}, "workspace": "", "host_paths": {}}', 'RUNNING', '', 'unix:///var/lib/sandward/run/50e34996/ac80833ebecdf3e4/agent.sock', 1798275503.7999501, 1798276403.7999682, 1798880303.7999501, NULL, NULL, '', 'e7c7e8cf', 1, 1);
INSERT INTO public.task_counter VALUES (20);
INSERT INTO public.task_transitions VALUES ('default', 1, '6b2f81afd0adc5f41b58', 'INIT');
INSERT INTO public.task_transitions VALUES ('default', 2, '6b2f81afd0adc5f41b58', 'AGENT_A_WORKING');
INSERT INTO public.task_transitions VALUES ('default', 3, '6b2f81b065e301f20125', 'INIT');
INSERT INTO public.task_transitions VALUES ('default', 4, '6b2f81b065e301f20125', 'AGENT_A_WORKING');
INSERT INTO public.task_transitions VALUES ('default', 5, '6b2f81afd0adc5f41b58', 'COMPLETED');
INSERT INTO public.task_transitions VALUES ('default', 6, '6b2f81b0352b8abc67d5', 'INIT');
INSERT INTO public.task_transitions VALUES ('default', 7, '6b2f81b0352b8abc67d5', 'AGENT_A_WORKING');
INSERT INTO public.task_transitions VALUES ('default', 8, '6b2f81b065e301f20125', 'HUMAN_WORKING');
INSERT INTO public.task_transitions VALUES ('default', 9, '6b2f81b08288dfb4cb36', 'INIT');
INSERT INTO public.task_transitions VALUES ('default', 10, '6b2f81b08288dfb4cb36', 'AGENT_A_WORKING');
INSERT INTO public.task_transitions VALUES ('default', 11, '6b2f81b0352b8abc67d5', 'HUMAN_WORKING');
INSERT INTO public.task_transitions VALUES ('default', 12, '6b2f81b077c163a3acc6', 'INIT');
INSERT INTO public.task_transitions VALUES ('default', 13, '6b2f81b077c163a3acc6', 'AGENT_A_WORKING');
INSERT INTO public.task_transitions VALUES ('default', 14, '6b2f81b08288dfb4cb36', 'HUMAN_WORKING');
INSERT INTO public.task_transitions VALUES ('default', 15, '6b2f81b077c163a3acc6', 'HUMAN_WORKING');
INSERT INTO public.task_transitions VALUES ('default', 16, '6b2f81b065e301f20125', 'COMPLETED');
INSERT INTO public.task_transitions VALUES ('default', 17, '6b2f81b0352b8abc67d5', 'FAILED');
INSERT INTO public.task_transitions VALUES ('default', 18, '6b2f81b08288dfb4cb36', 'CANCELLED');
INSERT INTO public.task_transitions VALUES ('default', 19, '6b2f81b077c163a3acc6', 'HUMAN_WORKING');
INSERT INTO public.task_transitions VALUES ('default', 20, '6b2f81b077c163a3acc6', 'HUMAN_WORKING');
INSERT INTO public.tasks VALUES (1, '6b2f81afd0adc5f41b58', 'default', 'чат/1', '{''add'': [2, 3]}', 'COMPLETED', '', 1, NULL, false, false, 3, 1798275503.9866016, 1798275504.0333345, '{"id":"6b2f81afd0adc5f41b58","tenant":"default","input":{"add":[2,3]},"chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798275503.9866016,"update_time":1798275504.0333345,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"{''add'': [2, 3]}","request_digest":"eeefa1c8673afa65a3e282948e726f8c60d059319f40a5eaa8679843efebc2ac","trace_parent":"","human_timeout":null,"state":4,"stage":0,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798275504.0021966,"end_time":1798275504.0333345,"error":"","context":{}}],"result":{"sum":5},"reason":"","claimant":"","on_behalf_of":"","follow_ups":[],"progress":null,"due_time":null,"claimed":false,"fence":3,"transitions":[]}');
INSERT INTO public.tasks VALUES (2, '6b2f81b065e301f20125', 'default', 'чат/1', 'a', 'COMPLETED', '', 2, NULL, false, false, 4, 1798275504.0241382, 1798275504.1968193, '{"id":"6b2f81b065e301f20125","tenant":"default","input":"a","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798275504.0241382,"update_time":1798275504.1968193,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"a","request_digest":"95e464066af3b6d859b6826bfa56aade72e94b9279d744fd86df0ab98be0098e","trace_parent":"","human_timeout":null,"state":4,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798275504.0377638,"end_time":1798275504.0574672,"error":"not arithmetic","context":{"tried":["adding"]}},{"agent":"human","number":1,"start_time":1798275504.0574672,"end_time":1798275504.1968193,"error":"","context":{"operator":"first","on_behalf_of":"@operator:example.org"}}],"result":{"text":"done by hand"},"reason":"","claimant":"first","on_behalf_of":"@operator:example.org","follow_ups":[],"progress":null,"due_time":null,"claimed":false,"fence":4,"transitions":[]}');
INSERT INTO public.tasks VALUES (3, '6b2f81b0352b8abc67d5', 'default', 'чат/1', 'b', 'FAILED', '', 3, NULL, false, false, 4, 1798275504.051139, 1798275504.2078087, '{"id":"6b2f81b0352b8abc67d5","tenant":"default","input":"b","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798275504.051139,"update_time":1798275504.2078087,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"b","request_digest":"d90c50f71ab481a2d87beeeee5ad41f70634059f3fc60e1e11606832b5c407de","trace_parent":"","human_timeout":null,"state":5,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798275504.0612414,"end_time":1798275504.08259,"error":"not arithmetic","context":{"tried":["adding"]}},{"agent":"human","number":1,"start_time":1798275504.08259,"end_time":1798275504.2078087,"error":"nobody could","context":{"operator":"first"}}],"result":null,"reason":"nobody could","claimant":"first","on_behalf_of":"","follow_ups":[],"progress":null,"due_time":null,"claimed":false,"fence":4,"transitions":[]}');
INSERT INTO public.tasks VALUES (4, '6b2f81b08288dfb4cb36', 'default', 'чат/1', 'c', 'CANCELLED', '', 4, NULL, false, false, 4, 1798275504.0744162, 1798275504.2182395, '{"id":"6b2f81b08288dfb4cb36","tenant":"default","input":"c","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798275504.0744162,"update_time":1798275504.2182395,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"c","request_digest":"ee3e5ce4ace632aa47f7d6ad2af10dd0faf7e03ccd4ef4acfbd9e61b63b63283","trace_parent":"","human_timeout":null,"state":6,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798275504.0863419,"end_time":1798275504.1070473,"error":"not arithmetic","context":{"tried":["adding"]}}],"result":null,"reason":"cancelled by first: no longer wanted","claimant":"","on_behalf_of":"","follow_ups":[],"progress":null,"due_time":null,"claimed":false,"fence":4,"transitions":[]}');
INSERT INTO public.tasks VALUES (5, '6b2f81b077c163a3acc6', 'default', 'чат/1', 'd', 'HUMAN_WORKING', '', 5, NULL, false, false, 5, 1798275504.1001825, NULL, '{"id":"6b2f81b077c163a3acc6","tenant":"default","input":"d","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798275504.1001825,"update_time":1798275504.2392077,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"d","request_digest":"315c94427aefa22c9f327522123face45a4c6152d76e6bd7d63a7077e792a2ab","trace_parent":"","human_timeout":null,"state":3,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798275504.111076,"end_time":1798275504.1285787,"error":"not arithmetic","context":{"tried":["adding"]}}],"result":null,"reason":"","claimant":"first","on_behalf_of":"","follow_ups":[{"text":"any news?","create_time":1798275504.2289538,"request_id":""}],"progress":null,"due_time":null,"claimed":false,"fence":5,"transitions":[]}');
INSERT INTO public.tickets VALUES (1, '915f7fa7d951', 'default', 'чат/1', '797d7b90b76cea69', '603a7f81c7425283faca5cce10af17c8', '1d9a9b0dad46', '07e3e6ac8ecded11e9202f3577fce7b48538629f121674f0b74a1aa2b121d024', 'rm.delete-missing', '{"actionId": "1d9a9b0dad46", "command": "rm -f absent", "cwd": "/workspace", "verdict": {"decision": "DECISION_ASK", "finding": {"risk": "RISK_P1", "rule": "rm.delete-missing", "reason": "deletes /workspace/absent, which isn''t there yet", "words": "rm -f absent"}}, "digest": "07e3e6ac8ecded11e9202f3577fce7b48538629f121674f0b74a1aa2b121d024"}', 1798275503.2368574, 1798279103.2368574, 1798275563.316036, 'APPROVED', 1798275503.2743134, 'first', '@operator:example.org', 'fine', true, false, 7);
INSERT INTO public.tickets VALUES (2, 'b2a2c8aa5b17', 'default', 'чат/1', '797d7b90b76cea69', '603a7f81c7425283faca5cce10af17c8', '1a69c54663a9', '4858c2699885896e5b2d5367fe6e643e9d17806710db3cb4c3a110e54d8ad6c9', 'kill', '{"actionId": "1a69c54663a9", "command": "kill 99999", "cwd": "/workspace", "verdict": {"decision": "DECISION_ASK", "finding": {"risk": "RISK_P1", "rule": "kill", "reason": "signals a process", "words": "kill 99999"}}, "digest": "4858c2699885896e5b2d5367fe6e643e9d17806710db3cb4c3a110e54d8ad6c9"}', 1798275503.3319392, 1798279103.3319392, 1798275563.3655975, 'REJECTED', 1798275503.3655975, 'first', '', 'it''s not ours', false, false, 10);
INSERT INTO public.tickets VALUES (4, 'af5ee7a224e6', 'default', 'running', 'ac80833ebecdf3e4', '42dc1cf11c7139f6a4868afdfe2c76ae', '4adca408f3ae', '428598d09a95534305f85d97126d0ea3ee320baf083cbe88f5de4aa8edf71d6f', 'rm.delete-missing', '{"actionId": "4adca408f3ae", "command": "rm -f absent", "cwd": "/workspace", "verdict": {"decision": "DECISION_ASK", "finding": {"risk": "RISK_P1", "rule": "rm.delete-missing", "reason": "deletes /workspace/absent, which isn''t there yet", "words": "rm -f absent"}}, "digest": "428598d09a95534305f85d97126d0ea3ee320baf083cbe88f5de4aa8edf71d6f"}', 1798275503.866821, 1798279103.866821, 1798279163.866821, 'PENDING', NULL, '', '', '', false, false, 21);
INSERT INTO public.tickets VALUES (3, 'bbb9d451926c', 'default', 'staged', '', '', '', '26dca1e3b786a0153446d6c4f2ba7eb568355891178c542e53dda0652b935dc4', '', '{"changes": {"digest": "26dca1e3b786a0153446d6c4f2ba7eb568355891178c542e53dda0652b935dc4", "added": 3, "sizeBytes": "4", "changes": [{"path": "gone", "kind": "KIND_ADDED", "newMode": 33188, "sizeBytes": "2", "diff": "@@ -0,0 +1 @@\n+2\n"}, {"path": "tree", "kind": "KIND_ADDED", "newMode": 16877}, {"path": "tree/old", "kind": "KIND_ADDED", "newMode": 33188, "sizeBytes": "2", "diff": "@@ -0,0 +1 @@\n+1\n"}], "applied": true, "problem": ""}, "paths": [], "restart": "015494e4cef3d57b"}', 1798275503.5133374, 1798279103.5133374, 1798279163.5336456, 'APPROVED', 1798275503.5336456, 'first', '', '', false, false, 17);
SELECT pg_catalog.setval('public.api_keys_position_seq', 3, true);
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
CREATE INDEX audit_records_by_chat ON public.audit_records USING btree (tenant, chat_id, sequence);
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
CREATE INDEX tasks_by_begun ON public.tasks USING btree (agent, begun);
CREATE INDEX tasks_by_chat ON public.tasks USING btree (tenant, chat_id, agent, turn);
CREATE INDEX tasks_by_chat_and_state ON public.tasks USING btree (tenant, chat_id, state, "position");
CREATE INDEX tasks_by_claim ON public.tasks USING btree (agent, claimed, due_time);
CREATE INDEX tasks_by_due_time ON public.tasks USING btree (due_time, agent);
CREATE INDEX tasks_by_state ON public.tasks USING btree (tenant, state, "position");
CREATE INDEX tasks_by_turn ON public.tasks USING btree (agent, turn, "position");
CREATE INDEX tickets_by_expiry ON public.tickets USING btree (state, expire_time);
CREATE INDEX tickets_by_revision ON public.tickets USING btree (tenant, revision);
ALTER TABLE ONLY public.leases
    ADD CONSTRAINT leases_sandbox_id_fkey FOREIGN KEY (sandbox_id) REFERENCES public.sandboxes(id);
ALTER TABLE ONLY public.task_transitions
    ADD CONSTRAINT task_transitions_task_id_fkey FOREIGN KEY (task_id) REFERENCES public.tasks(id);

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
ALTER TABLE ONLY public.sandboxes ALTER COLUMN "position" SET DEFAULT nextval('public.sandboxes_position_seq'::regclass);
ALTER TABLE ONLY public.tasks ALTER COLUMN "position" SET DEFAULT nextval('public.tasks_position_seq'::regclass);
ALTER TABLE ONLY public.tickets ALTER COLUMN "position" SET DEFAULT nextval('public.tickets_position_seq'::regclass);
INSERT INTO public.agent_cursors VALUES ('bf4a90e8a362f9a3', '4d46c3b00d1f09505c8b2133ef6edd46', 9);
INSERT INTO public.agent_cursors VALUES ('ed716a2630981e2b', '90c97edcca681dbaf828451da0a596e0', 2);
INSERT INTO public.agent_cursors VALUES ('53168db0cc0bed00', '8da08a4d5d087fcd390bae0917098e57', 1);
INSERT INTO public.alembic_version VALUES ('0004');
INSERT INTO public.api_keys VALUES (1, 'a47febf2c60fc758', 'first', 'default', '["ADMIN", "OPERATOR", "SERVICE"]', '08c06cbd4bd28c927814c2c5ae21c0517584a5aa0274fd27faa1236d5794e4b0', 1798516880.3191133, NULL, true);
INSERT INTO public.api_keys VALUES (2, '06ee47ac46fbb705', 'retired', 'default', '["SERVICE"]', '7e5f2b03ae1018e6ee76d44dd4b329759b7810722dce0d8e3fa8cccf78438ddf', 1798516880.5846646, 1798516880.6189418, false);
INSERT INTO public.api_keys VALUES (3, 'ace54d127f24ea5b', 'desk', 'default', '["OPERATOR"]', '2caf1f08b012b53acc54c934e3ad012d09cadfdc44d1b0d7f2d62d524c01c3e3', 1798516880.6817222, NULL, false);
INSERT INTO public.audit_records VALUES ('default', 1, 1798516881.949591, 'verdict', 'чат/1', 'bf4a90e8a362f9a3', '5bcef7142f06', '{"action": "entrypoint", "command": "sleep 3000", "decision": "allow", "class": "P2", "rule": "entrypoint", "words": "sleep 3000"}', '7943a1b8565526f2b91f7f46e3ef7f5970ead186e7779535b5416477830e0a8f');
INSERT INTO public.audit_records VALUES ('default', 2, 1798516882.004012, 'verdict', 'чат/1', 'bf4a90e8a362f9a3', '68cab60577a4', '{"action": "command", "command": "echo kept > notes; echo mine > ~/profile", "lease": "00111873bc41b01c", "decision": "allow", "class": "P2", "rule": "redirect.create", "words": "echo kept > notes"}', 'a65b5d18c53368052bb49dd725a28bea075facb158f9e875f075d495aea90265');
INSERT INTO public.audit_records VALUES ('default', 3, 1798516882.007561, 'outcome', 'чат/1', 'bf4a90e8a362f9a3', '68cab60577a4', '{"outcome": "exited", "exit_code": "0"}', 'd73f4e26331f3f79841d04b2010d95e30804af72afa04d54248febfbe1281831');
INSERT INTO public.audit_records VALUES ('default', 4, 1798516882.287425, 'verdict', 'чат/1', 'bf4a90e8a362f9a3', '5d7fe03d55c3', '{"action": "command", "command": "git push", "lease": "00111873bc41b01c", "decision": "deny", "class": "P2", "rule": "policy: git push", "words": "git push"}', '4821faa90803c32503a2ef7d279fdb9dcdccaebd73efb877b850084d260fa8f6');
INSERT INTO public.audit_records VALUES ('default', 5, 1798516882.287526, 'outcome', 'чат/1', 'bf4a90e8a362f9a3', '5d7fe03d55c3', '{"outcome": "refused", "exit_code": "126", "message": "denied: the policy says to deny `git push`"}', '13a7ec19532a5e37429bdd5cd9d7d681be19dec68e86cb89281a1547bfa83a79');
INSERT INTO public.audit_records VALUES ('default', 6, 1798516882.301652, 'verdict', 'чат/1', 'bf4a90e8a362f9a3', '6ccded7bc2c9', '{"action": "command", "command": "rm -f absent", "lease": "00111873bc41b01c", "decision": "ask", "class": "P1", "rule": "rm.delete-missing", "words": "rm -f absent", "ticket": "10296c3e74e7"}', 'b92c3835bdae38f9b93f82299c9448a9ff0e9d570cd321357bd7ad7e21376158');
INSERT INTO public.audit_records VALUES ('default', 7, 1798516882.433702, 'decision', 'чат/1', 'bf4a90e8a362f9a3', '6ccded7bc2c9', '{"ticket": "10296c3e74e7", "decision": "approved", "decider": "first", "comment": "fine", "digest": "b6394047c16f9130e7d579b7ac3e6ae7259ad1d61e564da333f9f6f262bff966", "remembered_rule": "rm.delete-missing", "on_behalf_of": "@operator:example.org"}', '753e958c6945ae8fd32ef159cc498671f9ea6a37e9f6de94b6a475e12ff2b504');
INSERT INTO public.audit_records VALUES ('default', 8, 1798516882.525601, 'outcome', 'чат/1', 'bf4a90e8a362f9a3', '6ccded7bc2c9', '{"outcome": "exited", "exit_code": "0", "ticket": "10296c3e74e7"}', '299162694b257b01f6ee779e5f5acf48032c917a459aa04fa773bf21e50403d4');
INSERT INTO public.audit_records VALUES ('default', 9, 1798516882.606647, 'verdict', 'чат/1', 'bf4a90e8a362f9a3', 'c39b0af3306c', '{"action": "command", "command": "kill 99999", "lease": "00111873bc41b01c", "decision": "ask", "class": "P1", "rule": "kill", "words": "kill 99999", "ticket": "c1e6aee8a3b0"}', 'cd4f1c6ff7231169d6ec38c9d5536c6598da87abbcb9d75e16d5e4ac5549a807');
INSERT INTO public.audit_records VALUES ('default', 10, 1798516882.683292, 'decision', 'чат/1', 'bf4a90e8a362f9a3', 'c39b0af3306c', '{"ticket": "c1e6aee8a3b0", "decision": "rejected", "decider": "first", "comment": "it''s not ours", "digest": "866d78eed1bd97b586a0cafcb2814a24f2679f2b49815cfa3b21cfb0b193fa16"}', '477b948a4c72b789b2bf9afaef2cd547e3a8a8262f0131f30e671e160792aa5d');
INSERT INTO public.audit_records VALUES ('default', 11, 1798516882.70873, 'outcome', 'чат/1', 'bf4a90e8a362f9a3', 'c39b0af3306c', '{"outcome": "refused", "exit_code": "126", "message": "rejected by first: it''s not ours", "ticket": "c1e6aee8a3b0"}', 'dfaadb6b74f5d258b71d15e6b9951d828ced2f3daaccf98d83fae987c7b482a1');
INSERT INTO public.audit_records VALUES ('default', 12, 1798516883.315472, 'changes', 'staged', '', '', '{"outcome": "proposed", "key": "first", "ticket": "854e2a16396d"}', '12bb3750b4e0c505ede6f28d2cf59e913332caf0e8fc350e59d7148551c7cc30');
INSERT INTO public.audit_records VALUES ('default', 13, 1798516883.198237, 'verdict', 'staged', 'ed716a2630981e2b', '34bb5d0b72cc', '{"action": "command", "command": "mkdir tree; echo 1 > tree/old; echo 2 > gone", "lease": "e265347cb87246fa", "decision": "allow", "class": "P2", "rule": "mkdir.create", "words": "mkdir tree"}', '7a18573c4fffeff2b840e4eb5eea135bf1ed633ee22b60ad2b18d4e4c4dc604e');
INSERT INTO public.audit_records VALUES ('default', 14, 1798516883.219703, 'outcome', 'staged', 'ed716a2630981e2b', '34bb5d0b72cc', '{"outcome": "exited", "exit_code": "0"}', 'b4740ce699609834b19469714152d9594a8f0e79fb29f9645ee972ec070312da');
INSERT INTO public.audit_records VALUES ('default', 15, 1798516883.380808, 'decision', 'staged', '', '', '{"ticket": "854e2a16396d", "decision": "approved", "decider": "first", "digest": "3fdd359aea65ed489614e2da0520a7f547ebcbde9f5245ae05d9d83fa0410a6b"}', '99a117b98ac1cac8333b5d862edef7cb97c25c8bc66d30fe9676f8620576b834');
INSERT INTO public.audit_records VALUES ('default', 16, 1798516883.478973, 'stop', 'staged', 'ed716a2630981e2b', '', '{"reason": "it was stopped"}', '2b8fefef92e070ad9bbe01824a59166034e0e637b5640fd3819d8178c94ce9cb');
INSERT INTO public.audit_records VALUES ('default', 17, 1798516883.846022, 'changes', 'staged', '', '', '{"outcome": "applied", "ticket": "854e2a16396d"}', '31a15e9317db763624b57216f19556ad41bf5aff306168c4b117235b4eb5b06f');
INSERT INTO public.audit_records VALUES ('default', 18, 1798516883.902822, 'verdict', 'staged', 'ed716a2630981e2b', '3ab81648f449', '{"action": "command", "command": "echo 3 > new; ln -s new link; rm gone", "lease": "e265347cb87246fa", "decision": "allow", "class": "P2", "rule": "redirect.create", "words": "echo 3 > new"}', 'e789f064aebef3dc34305d1a13212edd65e5d21e42c286b0d6455a00ee05e951');
INSERT INTO public.audit_records VALUES ('default', 19, 1798516883.921906, 'outcome', 'staged', 'ed716a2630981e2b', '3ab81648f449', '{"outcome": "exited", "exit_code": "0"}', '65053d849cb8d2f150a064b5387452f7a0da51964880b9c7b169db27f8450e3c');
INSERT INTO public.audit_records VALUES ('default', 20, 1798516884.058728, 'stop', 'staged', 'ed716a2630981e2b', '', '{"reason": "its last lease was revoked"}', '2b54823d8841529e9aa2e4452551d8ad7dabb5f9084fa83e3ede8b45f717b8d1');
INSERT INTO public.audit_records VALUES ('default', 21, 1798516884.309026, 'verdict', 'running', '53168db0cc0bed00', '5cccefc36403', '{"action": "command", "command": "rm -f absent", "lease": "c8bd96da8641a419", "decision": "ask", "class": "P1", "rule": "rm.delete-missing", "words": "rm -f absent", "ticket": "ed8245a93cbe"}', '3036e23847a4a0c27aea456b0a0aa969176d6a4a610d69b7f235b7fcd94f9b9f');
INSERT INTO public.audit_records VALUES ('default', 22, 1798516884.662832, 'stop', 'stopped', '4def97d0f62b9043', '', '{"reason": "it was stopped"}', '06abfed6ae0f8ea84f3ebeef4931b4ab383908b0ce7aa4b4c284756f60f64089');
INSERT INTO public.chats VALUES ('default', 'чат/1', '73d7d23fcafeeabd', NULL, NULL);
INSERT INTO public.chats VALUES ('default', 'staged', '554b906999ba0503', 1798516884.1040022, '');
INSERT INTO public.chats VALUES ('default', 'running', 'f5d92c90cbf24720', NULL, NULL);
INSERT INTO public.chats VALUES ('default', 'stopped', '95c9773fcbc02abc', NULL, NULL);
INSERT INTO public.installation VALUES ('a8ae4894');
INSERT INTO public.leases VALUES ('00111873bc41b01c', 'bf4a90e8a362f9a3', 'a47febf2c60fc758', '33b7851b28a71b261219300a9e349bed015e5ea605ad84198d72119ee25e8ed6', '["EXECUTE", "READ", "WRITE"]', 900, 1798516880.9462316, 1798516882.8095682, '', true);
INSERT INTO public.leases VALUES ('e265347cb87246fa', 'ed716a2630981e2b', 'a47febf2c60fc758', 'ff35cfd1868c49dcca62ae0dafcddd8dc5637c8505c95f382a8efaf09d2b9dba', '["EXECUTE", "READ", "WRITE"]', 900, 1798516882.8851662, 1798516883.9646595, '', true);
INSERT INTO public.leases VALUES ('c8bd96da8641a419', '53168db0cc0bed00', 'a47febf2c60fc758', '588ca10ad1a9b7940226452f2b988976b3212d6275c93c7ddde318266c5f1417', '["EXECUTE", "READ", "WRITE"]', 900, 1798516884.146524, 1798517784.146524, '', false);
INSERT INTO public.leases VALUES ('c46a125170260e1e', '4def97d0f62b9043', 'a47febf2c60fc758', 'ccfcef355642382bc17b081bf644fbbee5a026a6f1e7c4523cb7db3a52b88c08', '["EXECUTE", "READ", "WRITE"]', 900, 1798516884.4120545, 1798517784.4120545, '', false);
INSERT INTO public.sandboxes VALUES (1, 'bf4a90e8a362f9a3', 'default', 'чат/1', 'helper', '73d7d23fcafeeabd', '{"policy": {"profile": "default", "isolation": 1, "backend": "process", "read_only": ["/usr/share"], "read_write": [], "denied": ["/workspace/.env"], "staged": false, "network": 2, "allow": ["*.example.com:443"], "upstreams": [], "tools": ["read", "shell"], "entrypoint": {"argv": ["sleep", "3000"], "port": 0, "ready_timeout": 30.0}, "commands": 2, "rules": [{"match": "git push", "decision": 1}]}, "workspace": "", "host_paths": {"/usr/share": "/usr/share"}}', 'RUNNING', '', 'unix:///var/lib/sandward/run/a8ae4894/bf4a90e8a362f9a3/agent.sock', 1798516880.9462008, 1798516880.9462008, 1799121680.9462008, NULL, NULL, '', 'e7c7e8cf', 2, 2);
INSERT INTO public.sandboxes VALUES (4, '4def97d0f62b9043', 'default', 'stopped', '', '95c9773fcbc02abc', '{"policy": {"profile": "default", "isolation": 1, "backend": "process", "read_only": [], "read_write": [], "denied": [], "staged": false, "network": 1, "allow": [], "upstreams": [], "commands": 2, "rules": []}, "workspace": "", "host_paths": {}}', 'STOPPED', '', '', 1798516884.412033, 1798517784.4120545, 1799121684.412033, NULL, NULL, '', 'e7c7e8cf', 1, 3);
INSERT INTO public.sandboxes VALUES (2, 'ed716a2630981e2b', 'default', 'staged', '', '554b906999ba0503', '{"policy": {"profile": "default", "isolation": 1, "backend": "process", "read_only": [], "read_write": [], "denied": [], "staged": true, "network": 1, "allow": [], "upstreams": [], "commands": 2, "rules": []}, "workspace": "", "host_paths": {}}', 'DELETED', 'its last lease was revoked', '', 1798516882.885134, 1798516882.885134, 1799121682.885134, 1798516884.1040022, NULL, '', 'e7c7e8cf', 2, 8);
INSERT INTO public.sandboxes VALUES (3, '53168db0cc0bed00', 'default', 'running', '', 'f5d92c90cbf24720', '{"policy": {"profile": "default", "isolation": 1, "backend": "process", "read_only": [], "read_write": [], "denied": [], "staged": false, "network": 1, "allow": [], "upstreams": [], "commands": 2, "rules": []}, "workspace": "", "host_paths": {}}', 'RUNNING', '', 'unix:///var/lib/sandward/run/a8ae4894/53168db0cc0bed00/agent.sock', 1798516884.1465042, 1798517784.146524, 1799121684.1465042, NULL, NULL, '', 'e7c7e8cf', 1, 1);
INSERT INTO public.task_counter VALUES (20, '{"a": "default"}');
INSERT INTO public.task_transitions VALUES ('default', 1, '6b3330946d0071063413', 'INIT');
INSERT INTO public.task_transitions VALUES ('default', 2, '6b3330946d0071063413', 'AGENT_A_WORKING');
INSERT INTO public.task_transitions VALUES ('default', 3, '6b333094f9b9b9d591ff', 'INIT');
INSERT INTO public.task_transitions VALUES ('default', 4, '6b333094f9b9b9d591ff', 'AGENT_A_WORKING');
INSERT INTO public.task_transitions VALUES ('default', 5, '6b3330946d0071063413', 'COMPLETED');
INSERT INTO public.task_transitions VALUES ('default', 6, '6b333094db554d75130d', 'INIT');
INSERT INTO public.task_transitions VALUES ('default', 7, '6b333094db554d75130d', 'AGENT_A_WORKING');
INSERT INTO public.task_transitions VALUES ('default', 8, '6b333094f9b9b9d591ff', 'HUMAN_WORKING');
INSERT INTO public.task_transitions VALUES ('default', 9, '6b333094c3323f4fe8c6', 'INIT');
INSERT INTO public.task_transitions VALUES ('default', 10, '6b333094c3323f4fe8c6', 'AGENT_A_WORKING');
INSERT INTO public.task_transitions VALUES ('default', 11, '6b333094db554d75130d', 'HUMAN_WORKING');
INSERT INTO public.task_transitions VALUES ('default', 12, '6b333095ed12825ba9de', 'INIT');
INSERT INTO public.task_transitions VALUES ('default', 13, '6b333095ed12825ba9de', 'AGENT_A_WORKING');
INSERT INTO public.task_transitions VALUES ('default', 14, '6b333094c3323f4fe8c6', 'HUMAN_WORKING');
INSERT INTO public.task_transitions VALUES ('default', 15, '6b333095ed12825ba9de', 'HUMAN_WORKING');
INSERT INTO public.task_transitions VALUES ('default', 16, '6b333094f9b9b9d591ff', 'COMPLETED');
INSERT INTO public.task_transitions VALUES ('default', 17, '6b333094db554d75130d', 'FAILED');
INSERT INTO public.task_transitions VALUES ('default', 18, '6b333094c3323f4fe8c6', 'CANCELLED');
INSERT INTO public.task_transitions VALUES ('default', 19, '6b333095ed12825ba9de', 'HUMAN_WORKING');
INSERT INTO public.task_transitions VALUES ('default', 20, '6b333095ed12825ba9de', 'HUMAN_WORKING');
INSERT INTO public.tasks VALUES (1, '6b3330946d0071063413', 'default', 'чат/1', '{''add'': [2, 3]}', 'COMPLETED', '', 1, NULL, false, false, 3, 1798516884.7482615, 1798516884.8924882, '{"id":"6b3330946d0071063413","tenant":"default","input":{"add":[2,3]},"chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798516884.7482615,"update_time":1798516884.8924882,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"{''add'': [2, 3]}","request_digest":"eeefa1c8673afa65a3e282948e726f8c60d059319f40a5eaa8679843efebc2ac","trace_parent":"","human_timeout":null,"state":4,"stage":0,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798516884.7860618,"end_time":1798516884.8924882,"error":"","context":{}}],"result":{"sum":5},"reason":"","claimant":"","on_behalf_of":"","follow_ups":[],"progress":null,"due_time":null,"claimed":false,"fence":3,"transitions":[]}');
INSERT INTO public.tasks VALUES (2, '6b333094f9b9b9d591ff', 'default', 'чат/1', 'a', 'COMPLETED', '', 2, NULL, false, false, 4, 1798516884.8319318, 1798516885.2801344, '{"id":"6b333094f9b9b9d591ff","tenant":"default","input":"a","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798516884.8319318,"update_time":1798516885.2801344,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"a","request_digest":"95e464066af3b6d859b6826bfa56aade72e94b9279d744fd86df0ab98be0098e","trace_parent":"","human_timeout":null,"state":4,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798516884.8507204,"end_time":1798516884.9589865,"error":"not arithmetic","context":{"tried":["adding"]}},{"agent":"human","number":1,"start_time":1798516884.9589865,"end_time":1798516885.2801344,"error":"","context":{"operator":"first","on_behalf_of":"@operator:example.org"}}],"result":{"text":"done by hand"},"reason":"","claimant":"first","on_behalf_of":"@operator:example.org","follow_ups":[],"progress":null,"due_time":null,"claimed":false,"fence":4,"transitions":[]}');
INSERT INTO public.tasks VALUES (3, '6b333094db554d75130d', 'default', 'чат/1', 'b', 'FAILED', '', 3, NULL, false, false, 4, 1798516884.918355, 1798516885.3275259, '{"id":"6b333094db554d75130d","tenant":"default","input":"b","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798516884.918355,"update_time":1798516885.3275259,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"b","request_digest":"d90c50f71ab481a2d87beeeee5ad41f70634059f3fc60e1e11606832b5c407de","trace_parent":"","human_timeout":null,"state":5,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798516884.9291484,"end_time":1798516885.014725,"error":"not arithmetic","context":{"tried":["adding"]}},{"agent":"human","number":1,"start_time":1798516885.014725,"end_time":1798516885.3275259,"error":"nobody could","context":{"operator":"first"}}],"result":null,"reason":"nobody could","claimant":"first","on_behalf_of":"","follow_ups":[],"progress":null,"due_time":null,"claimed":false,"fence":4,"transitions":[]}');
INSERT INTO public.tasks VALUES (4, '6b333094c3323f4fe8c6', 'default', 'чат/1', 'c', 'CANCELLED', '', 4, NULL, false, false, 4, 1798516884.9695349, 1798516885.3576288, '{"id":"6b333094c3323f4fe8c6","tenant":"default","input":"c","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798516884.9695349,"update_time":1798516885.3576288,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"c","request_digest":"ee3e5ce4ace632aa47f7d6ad2af10dd0faf7e03ccd4ef4acfbd9e61b63b63283","trace_parent":"","human_timeout":null,"state":6,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798516884.989906,"end_time":1798516885.0773034,"error":"not arithmetic","context":{"tried":["adding"]}}],"result":null,"reason":"cancelled by first: no longer wanted","claimant":"","on_behalf_of":"","follow_ups":[],"progress":null,"due_time":null,"claimed":false,"fence":4,"transitions":[]}');
INSERT INTO public.tasks VALUES (5, '6b333095ed12825ba9de', 'default', 'чат/1', 'd', 'HUMAN_WORKING', '', 5, NULL, false, false, 5, 1798516885.0278654, NULL, '{"id":"6b333095ed12825ba9de","tenant":"default","input":"d","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798516885.0278654,"update_time":1798516885.4559746,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"d","request_digest":"315c94427aefa22c9f327522123face45a4c6152d76e6bd7d63a7077e792a2ab","trace_parent":"","human_timeout":null,"state":3,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798516885.0422873,"end_time":1798516885.121383,"error":"not arithmetic","context":{"tried":["adding"]}}],"result":null,"reason":"","claimant":"first","on_behalf_of":"","follow_ups":[{"text":"any news?","create_time":1798516885.3998134,"request_id":""}],"progress":null,"due_time":null,"claimed":false,"fence":5,"transitions":[]}');
INSERT INTO public.tickets VALUES (3, '854e2a16396d', 'default', 'staged', '', '', '', '3fdd359aea65ed489614e2da0520a7f547ebcbde9f5245ae05d9d83fa0410a6b', '', '{"changes": {"digest": "3fdd359aea65ed489614e2da0520a7f547ebcbde9f5245ae05d9d83fa0410a6b", "added": 3, "sizeBytes": "4", "changes": [{"path": "gone", "kind": "KIND_ADDED", "newMode": 33188, "sizeBytes": "2", "diff": "@@ -0,0 +1 @@\n+2\n"}, {"path": "tree", "kind": "KIND_ADDED", "newMode": 16877}, {"path": "tree/old", "kind": "KIND_ADDED", "newMode": 33188, "sizeBytes": "2", "diff": "@@ -0,0 +1 @@\n+1\n"}], "applied": true, "problem": ""}, "paths": [], "restart": "ed716a2630981e2b"}', 1798516883.3002794, 1798520483.3002794, 1798520543.380808, 'APPROVED', 1798516883.380808, 'first', '', '', false, false, 17);
INSERT INTO public.tickets VALUES (1, '10296c3e74e7', 'default', 'чат/1', 'bf4a90e8a362f9a3', '4d46c3b00d1f09505c8b2133ef6edd46', '6ccded7bc2c9', 'b6394047c16f9130e7d579b7ac3e6ae7259ad1d61e564da333f9f6f262bff966', 'rm.delete-missing', '{"actionId": "6ccded7bc2c9", "command": "rm -f absent", "cwd": "/workspace", "verdict": {"decision": "DECISION_ASK", "finding": {"risk": "RISK_P1", "rule": "rm.delete-missing", "reason": "deletes /workspace/absent, which isn''t there yet", "words": "rm -f absent"}}, "digest": "b6394047c16f9130e7d579b7ac3e6ae7259ad1d61e564da333f9f6f262bff966"}', 1798516882.3499746, 1798520482.3499746, 1798516942.5455918, 'APPROVED', 1798516882.433702, 'first', '@operator:example.org', 'fine', true, false, 7);
INSERT INTO public.tickets VALUES (2, 'c1e6aee8a3b0', 'default', 'чат/1', 'bf4a90e8a362f9a3', '4d46c3b00d1f09505c8b2133ef6edd46', 'c39b0af3306c', '866d78eed1bd97b586a0cafcb2814a24f2679f2b49815cfa3b21cfb0b193fa16', 'kill', '{"actionId": "c39b0af3306c", "command": "kill 99999", "cwd": "/workspace", "verdict": {"decision": "DECISION_ASK", "finding": {"risk": "RISK_P1", "rule": "kill", "reason": "signals a process", "words": "kill 99999"}}, "digest": "866d78eed1bd97b586a0cafcb2814a24f2679f2b49815cfa3b21cfb0b193fa16"}', 1798516882.63867, 1798520482.63867, 1798516942.6832914, 'REJECTED', 1798516882.6832914, 'first', '', 'it''s not ours', false, false, 10);
INSERT INTO public.tickets VALUES (4, 'ed8245a93cbe', 'default', 'running', '53168db0cc0bed00', '8da08a4d5d087fcd390bae0917098e57', '5cccefc36403', 'adb146b034978c91aacd28a740e1912e75bce7084d038318a5d4ca60b2e7e71d', 'rm.delete-missing', '{"actionId": "5cccefc36403", "command": "rm -f absent", "cwd": "/workspace", "verdict": {"decision": "DECISION_ASK", "finding": {"risk": "RISK_P1", "rule": "rm.delete-missing", "reason": "deletes /workspace/absent, which isn''t there yet", "words": "rm -f absent"}}, "digest": "adb146b034978c91aacd28a740e1912e75bce7084d038318a5d4ca60b2e7e71d"}', 1798516884.3219845, 1798520484.3219845, 1798520544.3219845, 'PENDING', NULL, '', '', '', false, false, 21);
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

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
    hash text NOT NULL,
    erased boolean DEFAULT false NOT NULL
);
CREATE TABLE public.audit_seals (
    tenant text NOT NULL,
    sequence bigint NOT NULL,
    seal text NOT NULL
);
CREATE TABLE public.chat_settings (
    tenant text NOT NULL,
    chat_id text NOT NULL,
    title text DEFAULT ''::text NOT NULL,
    labels text DEFAULT '{}'::text NOT NULL,
    reset_time double precision
);
CREATE TABLE public.chats (
    tenant text NOT NULL,
    chat_id text NOT NULL,
    storage_id text NOT NULL,
    idle_since double precision,
    staged_folder text
);
CREATE TABLE public.erasures (
    id text NOT NULL,
    tenant text NOT NULL,
    chat_id text NOT NULL,
    key text NOT NULL,
    task_ids json NOT NULL,
    ticket_ids json NOT NULL,
    sequence bigint,
    "time" double precision,
    finished boolean NOT NULL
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
    path text DEFAULT ''::text NOT NULL,
    requester text DEFAULT ''::text NOT NULL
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
    wake_seconds double precision,
    requesters json DEFAULT '[]'::json NOT NULL
);
CREATE SEQUENCE public.sandboxes_position_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.sandboxes_position_seq OWNED BY public.sandboxes."position";
CREATE TABLE public.sessions (
    "position" integer NOT NULL,
    token_hash text NOT NULL,
    key_id text NOT NULL,
    expire_time double precision NOT NULL
);
CREATE SEQUENCE public.sessions_position_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.sessions_position_seq OWNED BY public.sessions."position";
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
CREATE TABLE public.task_deletions (
    tenant text NOT NULL,
    number bigint NOT NULL,
    task_id text NOT NULL,
    chat_id text NOT NULL,
    "time" double precision NOT NULL
);
CREATE TABLE public.task_files (
    task_id text NOT NULL,
    file_id text NOT NULL,
    part integer NOT NULL,
    data bytea NOT NULL
);
CREATE TABLE public.task_transitions (
    tenant text NOT NULL,
    number bigint NOT NULL,
    task_id text NOT NULL,
    status text NOT NULL,
    is_step boolean DEFAULT false NOT NULL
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
    revision bigint NOT NULL,
    requesters json DEFAULT '[]'::json NOT NULL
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
ALTER TABLE ONLY public.sessions ALTER COLUMN "position" SET DEFAULT nextval('public.sessions_position_seq'::regclass);
ALTER TABLE ONLY public.tasks ALTER COLUMN "position" SET DEFAULT nextval('public.tasks_position_seq'::regclass);
ALTER TABLE ONLY public.tickets ALTER COLUMN "position" SET DEFAULT nextval('public.tickets_position_seq'::regclass);
INSERT INTO public.agent_cursors VALUES ('26358c6e63fdda7c', '8bbfbeebd59c1b24ba64f49576beb0cd', 9);
INSERT INTO public.agent_cursors VALUES ('d372f5cbed44d995', '6f915dae0aaea7424bb2f2ca7e2b87fe', 2);
INSERT INTO public.agent_cursors VALUES ('a7b29a8ee8786f5d', '1fbfeb338ef3b72bb02f23f6db2226d7', 1);
INSERT INTO public.alembic_version VALUES ('0009');
INSERT INTO public.api_keys VALUES (1, '44a297a4c672e6b3', 'first', 'default', '["ADMIN", "OPERATOR", "SERVICE"]', '08c06cbd4bd28c927814c2c5ae21c0517584a5aa0274fd27faa1236d5794e4b0', 1798695612.2091277, NULL, true);
INSERT INTO public.api_keys VALUES (2, 'a028bab1ed25dc3c', 'retired', 'default', '["SERVICE"]', '962a0ffd0482d63cc4baad295e8e3ddd43ed20ca900097d82cedccb52fa7ccc5', 1798695612.2699177, 1798695612.2756603, false);
INSERT INTO public.api_keys VALUES (3, '3ca743ad143b331d', 'desk', 'default', '["OPERATOR"]', 'b3be0aa4847b0dbdcd5f225450a4592088f09616f25dca5be8376e5a8a369ceb', 1798695612.2840612, NULL, false);
INSERT INTO public.audit_records VALUES ('default', 1, 1798695612.697466, 'verdict', 'чат/1', '26358c6e63fdda7c', 'b9cf7528b090', '{"action": "entrypoint", "command": "sleep 3000", "decision": "allow", "class": "P2", "rule": "entrypoint", "words": "sleep 3000", "salt": "cf06a22e4a6f0c4beb61c428bdd5e842", "seal": ""}', '73ab12bc4136dfdcef3943927d6b2a35105982f5fc24fcd0db7bb8a9a4613e81', false);
INSERT INTO public.audit_records VALUES ('default', 2, 1798695612.70914, 'verdict', 'чат/1', '26358c6e63fdda7c', 'fbb469890d6c', '{"action": "command", "command": "echo kept > notes; echo mine > ~/profile", "lease": "a12b6765932af548", "decision": "allow", "class": "P2", "rule": "redirect.create", "words": "echo kept > notes", "requester": "@user:example.org", "salt": "e48f1c92fcddee0a8a32001dc0cae225", "seal": "cf5277ec69cf93112bc583ae239fe9c1995063e3d08d9161a1157d593a623458"}', 'ff5021be09331c6c496b1b536c68e10808c0da227d8cbbf4da7706841ee4c5dd', false);
INSERT INTO public.audit_records VALUES ('default', 3, 1798695612.711908, 'outcome', 'чат/1', '26358c6e63fdda7c', 'fbb469890d6c', '{"outcome": "exited", "exit_code": "0", "seal": "292b5e22609b0abb74f880c2777cdfe52c769aeaa92fdae4726d3bdb66878421"}', '7d1943e0e8689e33e0d573bc7fbdebce7b1dc25d40fb3769bd124d54def4c529', false);
INSERT INTO public.audit_records VALUES ('default', 4, 1798695612.772422, 'verdict', 'чат/1', '26358c6e63fdda7c', '4b7d90e1effc', '{"action": "command", "command": "git push", "lease": "a12b6765932af548", "decision": "deny", "class": "P2", "rule": "policy: git push", "words": "git push", "requester": "@user:example.org", "salt": "f57317acfa7e107d20799ba42331507c", "seal": "554f8e22093cc719ae0d5cd05a90239bc52931ac3869841b957efd9cb890a681"}', '6990e56f5cd759db03d1debc622df0ab47b5f4d7b4f1fa5982f7448d326a54ae', false);
INSERT INTO public.audit_records VALUES ('default', 5, 1798695612.772469, 'outcome', 'чат/1', '26358c6e63fdda7c', '4b7d90e1effc', '{"outcome": "refused", "exit_code": "126", "message": "denied: it matches the policy''s rule to deny `git push`", "salt": "5b3d8895ad3805177004c0cec4313fc7", "seal": "bccf59c90cc8414464638ea15e65c0855f4d345d74c89bd132c71f72832df7b8"}', '44e1765871738444f035015c6fd59698e645a21e1415ef232509fa624fd64dff', false);
INSERT INTO public.audit_records VALUES ('default', 6, 1798695612.775482, 'verdict', 'чат/1', '26358c6e63fdda7c', '6d1b8723b3fc', '{"action": "command", "command": "rm -f absent", "lease": "a12b6765932af548", "decision": "ask", "class": "P1", "rule": "rm.delete-missing", "words": "rm -f absent", "ticket": "8b9a170a51a7", "requester": "@user:example.org", "salt": "2c4bfebbb98b5455831241d28b1a6698", "seal": "8d3fcf279358cf56c7e86877d53ed60ed75cf1d5110a60d16ca62369d2de3dcc"}', '0f2ff136d87122410ea831bbbe8b6679245c80db26a00b775114deac444023b5', false);
INSERT INTO public.audit_records VALUES ('default', 7, 1798695612.822807, 'decision', 'чат/1', '26358c6e63fdda7c', '6d1b8723b3fc', '{"ticket": "8b9a170a51a7", "decision": "approved", "decider": "first", "comment": "fine", "digest": "1449e65213d2e12ca7206baf94b48da9636793b45ccbdc8d4a1e70e641c3fb30", "remembered_rule": "rm.delete-missing", "on_behalf_of": "@operator:example.org", "requester": "@user:example.org", "salt": "be438753e2124a2c65da51eb3e1d46f3", "seal": "d8a553614ba7e29ee7222a9fc1a492d7179071fc6498b269a0871c22a27c50ff"}', '5b0448991bff4a3ad5b4e036c29797b336d854be4e8c201e6a715187e9fc2beb', false);
INSERT INTO public.audit_records VALUES ('default', 8, 1798695612.845244, 'outcome', 'чат/1', '26358c6e63fdda7c', '6d1b8723b3fc', '{"outcome": "exited", "exit_code": "0", "ticket": "8b9a170a51a7", "seal": "98472aa0d137c9d79dd32a094b523ddda7499981e2e8d521a32a30f1ec8f4d07"}', 'da0975f60d34934ba720a88f6526b9a816f8932a188fae9d99f27ee17943d51f', false);
INSERT INTO public.audit_records VALUES ('default', 9, 1798695612.854495, 'verdict', 'чат/1', '26358c6e63fdda7c', 'a6e92f404d8f', '{"action": "command", "command": "kill 99999", "lease": "a12b6765932af548", "decision": "ask", "class": "P1", "rule": "kill", "words": "kill 99999", "ticket": "6ea4fe9fc2c9", "requester": "@user:example.org", "salt": "5a9d467d02d7b3cacc7cdaa22250283d", "seal": "6889d82586839064b6e5ae80a8e1d933acda55de85af7e1fa80e14755bb8555f"}', 'd0b294c122ce6a78f74b9578e4c6ac8eb219528518142957ac6cd133d46706ff', false);
INSERT INTO public.audit_records VALUES ('default', 10, 1798695612.894181, 'decision', 'чат/1', '26358c6e63fdda7c', 'a6e92f404d8f', '{"ticket": "6ea4fe9fc2c9", "decision": "rejected", "decider": "first", "comment": "it''s not ours", "digest": "ffedd2a53fd0e01f999a38cfa44b204ed545a138350684e11bb3dc6ee9d662ac", "requester": "@user:example.org", "salt": "dd95c66eb485c3ce86097699222770a3", "seal": "012bd0e0fef25607914bdbf6b7d5e2f98f5c283d1dd4080f85283bb6aa277feb"}', 'ec71979b77784a74e595a004e16c70f974d87642afa90011f1e98178cd39460a', false);
INSERT INTO public.audit_records VALUES ('default', 11, 1798695612.899683, 'outcome', 'чат/1', '26358c6e63fdda7c', 'a6e92f404d8f', '{"outcome": "refused", "exit_code": "126", "message": "rejected by first: it''s not ours", "ticket": "6ea4fe9fc2c9", "salt": "f5f904246ccdfa35272b047495b3db22", "seal": "660b99b1086de00900b5cd4eacf428bb45389fed4d330e7123717114fa1cd455"}', '2e83566a1128c3c45c06c7646a45055f91948f24efb265ceba9bc902c2e923bb', false);
INSERT INTO public.audit_records VALUES ('default', 12, 1798695612.999604, 'changes', 'staged', '', '', '{"outcome": "proposed", "key": "first", "ticket": "c96672df1772", "seal": "8aff481f8837ebefabb74b52f9598bb2102aa6f1c1b32cc5b7c88101545fcbfa"}', '395fc1c3eb1599229b0dd3cb3068cf9f5fa2cb99d5980fefb2d9fe0fe71aa141', false);
INSERT INTO public.audit_records VALUES ('default', 13, 1798695613.010373, 'decision', 'staged', '', '', '{"ticket": "c96672df1772", "decision": "approved", "decider": "first", "digest": "a7fb5da9fdc99eefb709e0d0fde02c99c0f26e9ff39d20f6fc4d42f98738d3ea", "salt": "2efb935b11da51221a6e6e2d1c734b73", "seal": "6b79d447f7abf213e014027a122626ff0da9944ea2ce422b9b709773f6e75465"}', 'b1ba0e2bdcee5d39be4c5c46d1a9db6b225e8450f2ce970a369f58b31ccd6eb6', false);
INSERT INTO public.audit_records VALUES ('default', 14, 1798695612.981154, 'verdict', 'staged', 'd372f5cbed44d995', '62161abffa69', '{"action": "command", "command": "mkdir tree; echo 1 > tree/old; echo 2 > gone", "lease": "7b535eff66ef9cba", "decision": "allow", "class": "P2", "rule": "mkdir.create", "words": "mkdir tree", "salt": "eee794a0c5d82bd51aa23a313ab50519", "seal": "fc25bb23cc3f7d07a0e64ea5a8d2816fefdd9295200263d8685059e9e9bd23c9"}', '3cc7866b6a20950f0fe179fb93853d80a30387e804db09bed6910f79ff943486', false);
INSERT INTO public.audit_records VALUES ('default', 15, 1798695612.985499, 'outcome', 'staged', 'd372f5cbed44d995', '62161abffa69', '{"outcome": "exited", "exit_code": "0", "seal": "e1f9788dbf477c60a60edd5e27a9a9faaae29890d3d3a34de9e0ddd1e266672b"}', '994281760fed6ad5208b9cb7d7564dfd647a2341a4701b7d8fb96c695c31390f', false);
INSERT INTO public.audit_records VALUES ('default', 16, 1798695613.08331, 'stop', 'staged', 'd372f5cbed44d995', '', '{"reason": "it was stopped", "salt": "a931d4657005152f920bfaceba03342d", "seal": "cf93af934416974aab6b7a94dd84df08563bdd1263bb536d6e998ddfddb8bbcb"}', 'd299b85d6baf9d2828829336a26e5018deec1a3ad63c2f78d997e558a61932e1', false);
INSERT INTO public.audit_records VALUES ('default', 17, 1798695613.141696, 'changes', 'staged', '', '', '{"outcome": "applied", "ticket": "c96672df1772", "seal": "fe50698a4b49e0c1fded0e942f28351fb318b873247ba7c2c74eaa28cb2d5b82"}', '034f2948e899671ab764fdd89b0cdf8ad09ae1fbb1f6fc8727379d7cc0f00870', false);
INSERT INTO public.audit_records VALUES ('default', 18, 1798695613.152376, 'verdict', 'staged', 'd372f5cbed44d995', '8ce9b295f94d', '{"action": "command", "command": "echo 3 > new; ln -s new link; rm gone", "lease": "7b535eff66ef9cba", "decision": "allow", "class": "P2", "rule": "redirect.create", "words": "echo 3 > new", "salt": "0a1117906c0915d86f46133697ced80d", "seal": "d889bbf79805c5d4cc76a60b1af81a5821e5bddd52de439b510a4585d7099031"}', '0c44d9bad46a97825aa0b686c4ec70838ebc9adea14dad216d4cd9881778a761', false);
INSERT INTO public.audit_records VALUES ('default', 19, 1798695613.157121, 'outcome', 'staged', 'd372f5cbed44d995', '8ce9b295f94d', '{"outcome": "exited", "exit_code": "0", "seal": "a1bd9a47bb9dd567a544608344f62a47819c9802e50814e5373970868265300f"}', '5fa3afdb9c6ef2b0c19bff66e0609945a4410d45a9a01bde4ed9904396aea724', false);
INSERT INTO public.audit_records VALUES ('default', 20, 1798695613.188136, 'stop', 'staged', 'd372f5cbed44d995', '', '{"reason": "its last lease was revoked", "salt": "89fe6f01fcf33cfc8d99c5d97ae0971a", "seal": "7a1dbe37ecca95392f0ddd0a18835d390531458fdfb08f4ab442f2ff66eb4f79"}', '720b0db3351a8f043346b47681264ef4830f1b1683f3463717aebd222b050f5e', false);
INSERT INTO public.audit_records VALUES ('default', 21, 1798695613.248035, 'verdict', 'running', 'a7b29a8ee8786f5d', '73868b532db2', '{"action": "command", "command": "rm -f absent", "lease": "7cacedd773505abe", "decision": "ask", "class": "P1", "rule": "rm.delete-missing", "words": "rm -f absent", "ticket": "bbd2b797d293", "salt": "206070db72e6d4ee1f5a7a81fb34b551", "seal": "3789706808a0110d735f34fce3dd9e0af41df072726dd3948dbdce8339ece41c"}', 'dff0e90ae8307b4f0531013e9ce98e7e433234485896a61db01dde600b2b3ea4', false);
INSERT INTO public.audit_records VALUES ('default', 22, 1798695613.352977, 'stop', 'stopped', '90c161d483a8d4da', '', '{"reason": "it was stopped", "salt": "c79bb4ef9b9f15ab8cd40beb07120f45", "seal": "4ebe1f09274adf609d20c27b9cfcf61ec76edf75445d9d3c9e8c9de08f619a93"}', '60d39b36c50b02ee49946d4d860776e0938ed366a6f1e18ea56026f8fd74773f', false);
INSERT INTO public.audit_records VALUES ('default', 27, 1798695613.557189, 'erasure', 'erased', '', '', '{"key": "first", "seal": "981a4bed5faa46ef76726033bbd49c52b620767ea798f31a890c7bc24abf6ad9"}', '2e64feda375edf3dd5725cae1c977bce13bf8032109232785155242db8c8c1fe', false);
INSERT INTO public.audit_records VALUES ('default', 23, 1798695613.433409, 'verdict', 'erased', 'e89e06fdac6c6303', '18598a9e60d6', '{"action": "command", "decision": "ask", "class": "P1", "ticket": "da7ea2565087", "seal": "919064ec660e7d7207390f4ce215ed5cc55e3e24b4d98099e33ac587e03ec828"}', '01215b026eb2354195bc61f4d884832b3b6aeb043e84260588a4e30921dfe893', true);
INSERT INTO public.audit_records VALUES ('default', 24, 1798695613.475276, 'decision', 'erased', 'e89e06fdac6c6303', '18598a9e60d6', '{"ticket": "da7ea2565087", "decision": "rejected", "decider": "first", "seal": "0490fcdece6332c3f8b9ee686203deb5e6fe120a74091c8987b4131d0918381a"}', '86efbf4a4dc9ceabc11ff0628eb252a32348d5258e27941dcd0e4a5876aa34a6', true);
INSERT INTO public.audit_records VALUES ('default', 25, 1798695613.491077, 'outcome', 'erased', 'e89e06fdac6c6303', '18598a9e60d6', '{"outcome": "refused", "exit_code": "126", "ticket": "da7ea2565087", "seal": "41d365d86e049f35d908843ee2467fde9d0b9dff04cdf5ce93304cb3de6bcef7"}', '3c99f524ecdf5f3703fff716a10be4249d6850d79efe1988e6ca704e2f3cf809', true);
INSERT INTO public.audit_records VALUES ('default', 26, 1798695613.54593, 'stop', 'erased', 'e89e06fdac6c6303', '', '{"seal": "30e94f5a2cf538b0b4b7f26f661d1ee582ae64e4afe56699979cb95856aa7a90"}', '30481c3116fb8ed333e8071e0209674ec0dac70a66e851c4fc5f30b47b7f4f1b', true);
INSERT INTO public.audit_records VALUES ('default', 28, 1798695613.714597, 'task_resolved', 'чат/1', '', '', '{"task_id": "6b35eabd2e545aca4802", "decider": "first", "on_behalf_of": "@operator:example.org", "seal": "72ffd6e6fec13d42278dbb4ff90f11ff562ff8f0c37b3fd6524c9815ab61281b"}', 'e05773893a8c7abaed9c0423b8691457f722e929ecf296668cf4147bdb1591bf', false);
INSERT INTO public.audit_records VALUES ('default', 29, 1798695613.724212, 'task_failed', 'чат/1', '', '', '{"task_id": "6b35eabd729092b0c3cb", "decider": "first", "seal": "517c0d441e4fbc31a59f61524ca5b144870075989b09ba729de1386abc1985d2"}', 'c9d011a5a6f5521a75a2a19a0969573a32a2d3994b9e5af3c559e9bee19828e4', false);
INSERT INTO public.audit_records VALUES ('default', 30, 1798695613.74554, 'task_claimed', 'чат/1', '', '', '{"task_id": "6b35eabde03ea574739b", "decider": "first", "seal": "f20bceee328058b1002da48dcf5f1008d23b711e32ade553090f1fc053587887"}', '5782c03e4f0a23a6913abedd9527c99fc9aa014f980ec1bdfc61d1101e12bfe1', false);
INSERT INTO public.chat_settings VALUES ('default', 'чат/1', 'Отчёт', '{"team": "billing"}', NULL);
INSERT INTO public.chats VALUES ('default', 'чат/1', '801d14c2bc441041', NULL, NULL);
INSERT INTO public.chats VALUES ('default', 'staged', '8a0c8e97e290424f', 1798695613.1922917, '');
INSERT INTO public.chats VALUES ('default', 'running', '0004f31ab2386884', NULL, NULL);
INSERT INTO public.chats VALUES ('default', 'stopped', '6691cbbf52b4ed5a', NULL, NULL);
INSERT INTO public.erasures VALUES ('40c24668707f9095', 'default', 'erased', 'first', '[]', '["da7ea2565087"]', 27, 1798695613.5571892, true);
INSERT INTO public.installation VALUES ('1bc08937');
INSERT INTO public.leases VALUES ('a12b6765932af548', '26358c6e63fdda7c', '44a297a4c672e6b3', 'f0a509b809f3075a2f55f04b4b3fc87f64c76f5226bbad09367a632aa4332e9b', '["EXECUTE", "READ", "WRITE"]', 900, 1798695612.2992969, 1798695612.9164846, '33bfd762f64f6cc534b0f6bc24828ddd', true, '', '@user:example.org');
INSERT INTO public.leases VALUES ('7b535eff66ef9cba', 'd372f5cbed44d995', '44a297a4c672e6b3', '2e40efcd2b573de25ab469f52f14c94ec80a6eaaa8d92dc4a1e7e5827cb372b6', '["EXECUTE", "READ", "WRITE"]', 900, 1798695612.9269462, 1798695613.1638925, '64d450690e63dd47e4273fc6be256779', true, '', '');
INSERT INTO public.leases VALUES ('7cacedd773505abe', 'a7b29a8ee8786f5d', '44a297a4c672e6b3', '236ab93a7e6866b01fdc36f967e17ccde41c0832980e4b65e61c3587f6eb78df', '["EXECUTE", "READ", "WRITE"]', 900, 1798695613.2027385, 1798696513.2027385, 'b1e0a4629f3df41ce32ea08ab53c2c04', false, '', '');
INSERT INTO public.leases VALUES ('b6e1c86652715d94', '90c161d483a8d4da', '44a297a4c672e6b3', 'e5bf31dd02ce77c0c414d9928f4c634ad97a05ade2fb8177610bff6e19201f08', '["EXECUTE", "READ", "WRITE"]', 900, 1798695613.2937222, 1798696513.2937222, 'f4e62a0d9d87651878cabb93d1cca5a4', false, '', '');
INSERT INTO public.sandboxes VALUES (2, 'd372f5cbed44d995', 'default', 'staged', '', '8a0c8e97e290424f', '{"policy": {"profile": "default", "isolation": 1, "backend": "process", "images": [], "read_only": [], "read_write": [], "copy_on_write": [], "denied": [], "staged": true, "workspace_path": 1, "checkpoints": 1, "review": 1, "writable_root": false, "home": 1, "network": 1, "allow": [], "upstreams": [], "unlisted": 1, "public_ports": false, "commands": 2, "rules": [], "on_expiry": 1}, "workspace": "", "host_paths": {}}', 'DELETED', 'its last lease was revoked', '', 1798695612.9269307, 1798695612.9269307, 1799300412.9269307, 1798695613.1922917, NULL, '', 'e7c7e8cf', 2, 8, '{}', NULL, NULL, '[]');
INSERT INTO public.sandboxes VALUES (1, '26358c6e63fdda7c', 'default', 'чат/1', 'helper', '801d14c2bc441041', '{"policy": {"profile": "default", "isolation": 1, "backend": "process", "images": [], "read_only": ["/usr/share"], "read_write": [], "copy_on_write": [], "denied": ["/workspace/.env"], "staged": false, "workspace_path": 1, "checkpoints": 1, "review": 1, "writable_root": false, "home": 1, "network": 2, "allow": ["*.example.com:443"], "upstreams": [], "unlisted": 1, "public_ports": false, "tools": ["read", "shell"], "entrypoint": {"argv": ["sleep", "3000"], "port": 0, "ready_timeout": 30.0}, "commands": 2, "rules": [{"match": "git push", "decision": 1}], "on_expiry": 1}, "workspace": "", "host_paths": {"/usr/share": "/usr/share"}}', 'RUNNING', '', 'unix:///var/lib/sandward/run/1bc08937/26358c6e63fdda7c/agent.sock', 1798695612.2992678, 1798695612.2992678, 1799300412.2992678, NULL, NULL, '', 'e7c7e8cf', 2, 2, '{}', NULL, NULL, '["@user:example.org"]');
INSERT INTO public.sandboxes VALUES (3, 'a7b29a8ee8786f5d', 'default', 'running', '', '0004f31ab2386884', '{"policy": {"profile": "default", "isolation": 1, "backend": "process", "images": [], "read_only": [], "read_write": [], "copy_on_write": [], "denied": [], "staged": false, "workspace_path": 1, "checkpoints": 1, "review": 1, "writable_root": false, "home": 1, "network": 1, "allow": [], "upstreams": [], "unlisted": 1, "public_ports": false, "commands": 2, "rules": [], "on_expiry": 1}, "workspace": "", "host_paths": {}}', 'RUNNING', '', 'unix:///var/lib/sandward/run/1bc08937/a7b29a8ee8786f5d/agent.sock', 1798695613.2027235, 1798696513.2027385, 1799300413.2027235, NULL, NULL, '', 'e7c7e8cf', 1, 1, '{}', NULL, NULL, '[]');
INSERT INTO public.sandboxes VALUES (4, '90c161d483a8d4da', 'default', 'stopped', '', '6691cbbf52b4ed5a', '{"policy": {"profile": "default", "isolation": 1, "backend": "process", "images": [], "read_only": [], "read_write": [], "copy_on_write": [], "denied": [], "staged": false, "workspace_path": 1, "checkpoints": 1, "review": 1, "writable_root": false, "home": 1, "network": 1, "allow": [], "upstreams": [], "unlisted": 1, "public_ports": false, "commands": 2, "rules": [], "on_expiry": 1}, "workspace": "", "host_paths": {}}', 'STOPPED', '', '', 1798695613.2937052, 1798696513.2937222, 1799300413.2937052, NULL, NULL, '', 'e7c7e8cf', 1, 3, '{}', NULL, NULL, '[]');
INSERT INTO public.task_counter VALUES (20, '{"a": "default"}');
INSERT INTO public.task_transitions VALUES ('default', 1, '6b35eabdb05135dea13d', 'INIT', false);
INSERT INTO public.task_transitions VALUES ('default', 2, '6b35eabdb05135dea13d', 'AGENT_A_WORKING', false);
INSERT INTO public.task_transitions VALUES ('default', 3, '6b35eabd2e545aca4802', 'INIT', false);
INSERT INTO public.task_transitions VALUES ('default', 4, '6b35eabd2e545aca4802', 'AGENT_A_WORKING', false);
INSERT INTO public.task_transitions VALUES ('default', 5, '6b35eabdb05135dea13d', 'COMPLETED', false);
INSERT INTO public.task_transitions VALUES ('default', 6, '6b35eabd729092b0c3cb', 'INIT', false);
INSERT INTO public.task_transitions VALUES ('default', 7, '6b35eabd729092b0c3cb', 'AGENT_A_WORKING', false);
INSERT INTO public.task_transitions VALUES ('default', 8, '6b35eabd2e545aca4802', 'HUMAN_WORKING', false);
INSERT INTO public.task_transitions VALUES ('default', 9, '6b35eabda1b52b34ec15', 'INIT', false);
INSERT INTO public.task_transitions VALUES ('default', 10, '6b35eabda1b52b34ec15', 'AGENT_A_WORKING', false);
INSERT INTO public.task_transitions VALUES ('default', 11, '6b35eabd729092b0c3cb', 'HUMAN_WORKING', false);
INSERT INTO public.task_transitions VALUES ('default', 12, '6b35eabde03ea574739b', 'INIT', false);
INSERT INTO public.task_transitions VALUES ('default', 13, '6b35eabde03ea574739b', 'AGENT_A_WORKING', false);
INSERT INTO public.task_transitions VALUES ('default', 14, '6b35eabda1b52b34ec15', 'HUMAN_WORKING', false);
INSERT INTO public.task_transitions VALUES ('default', 15, '6b35eabde03ea574739b', 'HUMAN_WORKING', false);
INSERT INTO public.task_transitions VALUES ('default', 16, '6b35eabd2e545aca4802', 'COMPLETED', false);
INSERT INTO public.task_transitions VALUES ('default', 17, '6b35eabd729092b0c3cb', 'FAILED', false);
INSERT INTO public.task_transitions VALUES ('default', 18, '6b35eabda1b52b34ec15', 'CANCELLED', false);
INSERT INTO public.task_transitions VALUES ('default', 19, '6b35eabde03ea574739b', 'HUMAN_WORKING', false);
INSERT INTO public.task_transitions VALUES ('default', 20, '6b35eabde03ea574739b', 'HUMAN_WORKING', false);
INSERT INTO public.tasks VALUES (1, '6b35eabdb05135dea13d', 'default', 'чат/1', '{''add'': [2, 3]}', 'COMPLETED', '', 1, NULL, false, false, 3, 1798695613.586116, 1798695613.6171043, '{"id":"6b35eabdb05135dea13d","tenant":"default","input":{"add":[2,3]},"chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798695613.586116,"update_time":1798695613.6171043,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"{''add'': [2, 3]}","request_digest":"eeefa1c8673afa65a3e282948e726f8c60d059319f40a5eaa8679843efebc2ac","trace_parent":"","human_timeout":null,"state":4,"stage":0,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798695613.5944707,"end_time":1798695613.6171043,"error":"","context":{}}],"result":{"sum":5},"reason":"","claimant":"","on_behalf_of":"","requester":"","messages":[],"files":[],"hand_backs":0,"stage_time":1798695613.586116,"progress":null,"due_time":null,"claimed":false,"fence":3,"transitions":[]}');
INSERT INTO public.tasks VALUES (2, '6b35eabd2e545aca4802', 'default', 'чат/1', 'a', 'COMPLETED', '', 2, NULL, false, false, 4, 1798695613.6053107, 1798695613.7145972, '{"id":"6b35eabd2e545aca4802","tenant":"default","input":"a","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798695613.6053107,"update_time":1798695613.7145972,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"a","request_digest":"95e464066af3b6d859b6826bfa56aade72e94b9279d744fd86df0ab98be0098e","trace_parent":"","human_timeout":null,"state":4,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798695613.6099288,"end_time":1798695613.6325977,"error":"not arithmetic","context":{"tried":["adding"]}},{"agent":"human","number":1,"start_time":1798695613.6325977,"end_time":1798695613.7145972,"error":"","context":{"operator":"first","on_behalf_of":"@operator:example.org"}}],"result":{"text":"done by hand"},"reason":"","claimant":"first","on_behalf_of":"@operator:example.org","requester":"","messages":[],"files":[],"hand_backs":0,"stage_time":1798695613.6325977,"progress":null,"due_time":null,"claimed":false,"fence":4,"transitions":[]}');
INSERT INTO public.tasks VALUES (3, '6b35eabd729092b0c3cb', 'default', 'чат/1', 'b', 'FAILED', '', 3, NULL, false, false, 4, 1798695613.6208537, 1798695613.7242122, '{"id":"6b35eabd729092b0c3cb","tenant":"default","input":"b","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798695613.6208537,"update_time":1798695613.7242122,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"b","request_digest":"d90c50f71ab481a2d87beeeee5ad41f70634059f3fc60e1e11606832b5c407de","trace_parent":"","human_timeout":null,"state":5,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798695613.6257246,"end_time":1798695613.6471965,"error":"not arithmetic","context":{"tried":["adding"]}},{"agent":"human","number":1,"start_time":1798695613.6471965,"end_time":1798695613.7242122,"error":"nobody could","context":{"operator":"first"}}],"result":null,"reason":"nobody could","claimant":"first","on_behalf_of":"","requester":"","messages":[],"files":[],"hand_backs":0,"stage_time":1798695613.6471965,"progress":null,"due_time":null,"claimed":false,"fence":4,"transitions":[]}');
INSERT INTO public.tasks VALUES (4, '6b35eabda1b52b34ec15', 'default', 'чат/1', 'c', 'CANCELLED', '', 4, NULL, false, false, 4, 1798695613.6355062, 1798695613.7325292, '{"id":"6b35eabda1b52b34ec15","tenant":"default","input":"c","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798695613.6355062,"update_time":1798695613.7325292,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"c","request_digest":"ee3e5ce4ace632aa47f7d6ad2af10dd0faf7e03ccd4ef4acfbd9e61b63b63283","trace_parent":"","human_timeout":null,"state":6,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798695613.6404445,"end_time":1798695613.6663392,"error":"not arithmetic","context":{"tried":["adding"]}}],"result":null,"reason":"cancelled by first: no longer wanted","claimant":"","on_behalf_of":"","requester":"","messages":[],"files":[],"hand_backs":0,"stage_time":1798695613.6663392,"progress":null,"due_time":null,"claimed":false,"fence":4,"transitions":[]}');
INSERT INTO public.tasks VALUES (5, '6b35eabde03ea574739b', 'default', 'чат/1', 'd', 'HUMAN_WORKING', '', 5, NULL, false, false, 5, 1798695613.6501164, NULL, '{"id":"6b35eabde03ea574739b","tenant":"default","input":"d","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798695613.6501164,"update_time":1798695613.7455404,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"d","request_digest":"315c94427aefa22c9f327522123face45a4c6152d76e6bd7d63a7077e792a2ab","trace_parent":"","human_timeout":null,"state":3,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798695613.6547291,"end_time":1798695613.6760027,"error":"not arithmetic","context":{"tried":["adding"]}}],"result":null,"reason":"","claimant":"first","on_behalf_of":"","requester":"","messages":[{"text":"any news?","create_time":1798695613.7392535,"request_id":"","kind":1,"file_ids":[],"sender":"first","on_behalf_of":""}],"files":[],"hand_backs":0,"stage_time":1798695613.6760027,"progress":null,"due_time":null,"claimed":false,"fence":5,"transitions":[]}');
INSERT INTO public.tickets VALUES (1, '8b9a170a51a7', 'default', 'чат/1', '26358c6e63fdda7c', '8bbfbeebd59c1b24ba64f49576beb0cd', '6d1b8723b3fc', '1449e65213d2e12ca7206baf94b48da9636793b45ccbdc8d4a1e70e641c3fb30', 'rm.delete-missing', '{"actionId": "6d1b8723b3fc", "command": "rm -f absent", "cwd": "/workspace", "verdict": {"decision": "DECISION_ASK", "finding": {"risk": "RISK_P1", "rule": "rm.delete-missing", "reason": "deletes /workspace/absent, which isn''t there yet", "words": "rm -f absent"}, "wall": "WALL_GATE"}, "digest": "1449e65213d2e12ca7206baf94b48da9636793b45ccbdc8d4a1e70e641c3fb30"}', 1798695612.7883606, 1798699212.7883606, 1798695672.8537054, 'APPROVED', 1798695612.8228073, 'first', '@operator:example.org', 'fine', true, false, 7, '["@user:example.org"]');
INSERT INTO public.tickets VALUES (2, '6ea4fe9fc2c9', 'default', 'чат/1', '26358c6e63fdda7c', '8bbfbeebd59c1b24ba64f49576beb0cd', 'a6e92f404d8f', 'ffedd2a53fd0e01f999a38cfa44b204ed545a138350684e11bb3dc6ee9d662ac', 'kill', '{"actionId": "a6e92f404d8f", "command": "kill 99999", "cwd": "/workspace", "verdict": {"decision": "DECISION_ASK", "finding": {"risk": "RISK_P1", "rule": "kill", "reason": "signals a process", "words": "kill 99999"}, "wall": "WALL_GATE"}, "digest": "ffedd2a53fd0e01f999a38cfa44b204ed545a138350684e11bb3dc6ee9d662ac"}', 1798695612.863515, 1798699212.863515, 1798695672.8941808, 'REJECTED', 1798695612.8941808, 'first', '', 'it''s not ours', false, false, 10, '["@user:example.org"]');
INSERT INTO public.tickets VALUES (3, 'c96672df1772', 'default', 'staged', '', '', '', 'a7fb5da9fdc99eefb709e0d0fde02c99c0f26e9ff39d20f6fc4d42f98738d3ea', '', '{"changes": {"digest": "a7fb5da9fdc99eefb709e0d0fde02c99c0f26e9ff39d20f6fc4d42f98738d3ea", "added": 3, "sizeBytes": "4", "changes": [{"path": "gone", "kind": "KIND_ADDED", "newMode": 33188, "sizeBytes": "2", "diff": "@@ -0,0 +1 @@\n+2\n"}, {"path": "tree", "kind": "KIND_ADDED", "newMode": 16877}, {"path": "tree/old", "kind": "KIND_ADDED", "newMode": 33188, "sizeBytes": "2", "diff": "@@ -0,0 +1 @@\n+1\n"}], "restarts": true, "applied": true, "problem": ""}, "paths": [], "exclude": [], "include_ignored": false, "merge": false, "branch": "", "restart": "d372f5cbed44d995", "in_place": false}', 1798695612.996292, 1798699212.996292, 1798699273.010373, 'APPROVED', 1798695613.010373, 'first', '', '', false, false, 17, '[]');
INSERT INTO public.tickets VALUES (4, 'bbd2b797d293', 'default', 'running', 'a7b29a8ee8786f5d', '1fbfeb338ef3b72bb02f23f6db2226d7', '73868b532db2', '55df89c53fb7a30170012efa2248a115f68e19ba22eb41db506c4bccd9b97419', 'rm.delete-missing', '{"actionId": "73868b532db2", "command": "rm -f absent", "cwd": "/workspace", "verdict": {"decision": "DECISION_ASK", "finding": {"risk": "RISK_P1", "rule": "rm.delete-missing", "reason": "deletes /workspace/absent, which isn''t there yet", "words": "rm -f absent"}, "wall": "WALL_GATE"}, "digest": "55df89c53fb7a30170012efa2248a115f68e19ba22eb41db506c4bccd9b97419"}', 1798695613.2519984, 1798699213.2519984, 1798699273.2519984, 'PENDING', NULL, '', '', '', false, false, 21, '[]');
INSERT INTO public.tickets VALUES (5, 'da7ea2565087', 'default', 'erased', 'e89e06fdac6c6303', 'acc1d412af57a1f895a66df43d235b51', '18598a9e60d6', '', '', '{}', 1798695613.4380276, 1798699213.4380276, 1798695673.4752758, 'REJECTED', 1798695613.4752758, 'first', '', '', false, false, 24, '[]');
SELECT pg_catalog.setval('public.api_keys_position_seq', 3, true);
SELECT pg_catalog.setval('public.artifacts_position_seq', 1, false);
SELECT pg_catalog.setval('public.sandboxes_position_seq', 5, true);
SELECT pg_catalog.setval('public.sessions_position_seq', 1, false);
SELECT pg_catalog.setval('public.tasks_position_seq', 5, true);
SELECT pg_catalog.setval('public.tickets_position_seq', 5, true);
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
ALTER TABLE ONLY public.audit_seals
    ADD CONSTRAINT audit_seals_pkey PRIMARY KEY (tenant);
ALTER TABLE ONLY public.chat_settings
    ADD CONSTRAINT chat_settings_pkey PRIMARY KEY (tenant, chat_id);
ALTER TABLE ONLY public.chats
    ADD CONSTRAINT chats_pkey PRIMARY KEY (tenant, chat_id);
ALTER TABLE ONLY public.chats
    ADD CONSTRAINT chats_storage_id_key UNIQUE (storage_id);
ALTER TABLE ONLY public.erasures
    ADD CONSTRAINT erasures_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.installation
    ADD CONSTRAINT installation_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.leases
    ADD CONSTRAINT leases_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.sandboxes
    ADD CONSTRAINT sandboxes_id_key UNIQUE (id);
ALTER TABLE ONLY public.sandboxes
    ADD CONSTRAINT sandboxes_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY public.sessions
    ADD CONSTRAINT sessions_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY public.sessions
    ADD CONSTRAINT sessions_token_hash_key UNIQUE (token_hash);
ALTER TABLE ONLY public.spares
    ADD CONSTRAINT spares_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.task_deletions
    ADD CONSTRAINT task_deletions_pkey PRIMARY KEY (tenant, number);
ALTER TABLE ONLY public.task_files
    ADD CONSTRAINT task_files_pkey PRIMARY KEY (task_id, file_id, part);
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
CREATE INDEX erasures_by_chat ON public.erasures USING btree (finished, tenant, chat_id);
CREATE INDEX erasures_by_sequence ON public.erasures USING btree (tenant, sequence);
CREATE INDEX ix_artifacts_sha256 ON public.artifacts USING btree (sha256);
CREATE INDEX ix_chats_idle_since ON public.chats USING btree (idle_since);
CREATE INDEX ix_chats_staged_folder ON public.chats USING btree (staged_folder);
CREATE INDEX ix_leases_sandbox_id ON public.leases USING btree (sandbox_id);
CREATE INDEX ix_sessions_key_id ON public.sessions USING btree (key_id);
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
CREATE INDEX tasks_by_begun ON public.tasks USING btree (agent, begun, tenant) WHERE (agent <> ''::text);
CREATE INDEX tasks_by_chat ON public.tasks USING btree (tenant, chat_id, agent, turn) WHERE (agent <> ''::text);
CREATE INDEX tasks_by_chat_and_state ON public.tasks USING btree (tenant, chat_id, state, "position");
CREATE INDEX tasks_by_claim ON public.tasks USING btree (agent, claimed, due_time) WHERE (agent <> ''::text);
CREATE INDEX tasks_by_due_time ON public.tasks USING btree (due_time, agent, tenant);
CREATE INDEX tasks_by_state ON public.tasks USING btree (tenant, state, "position");
CREATE INDEX tasks_by_turn ON public.tasks USING btree (agent, tenant, turn, "position") WHERE (agent <> ''::text);
CREATE INDEX tickets_by_expiry ON public.tickets USING btree (state, expire_time);
CREATE INDEX tickets_by_revision ON public.tickets USING btree (tenant, revision);
ALTER TABLE ONLY public.leases
    ADD CONSTRAINT leases_sandbox_id_fkey FOREIGN KEY (sandbox_id) REFERENCES public.sandboxes(id);
ALTER TABLE ONLY public.task_files
    ADD CONSTRAINT task_files_task_id_fkey FOREIGN KEY (task_id) REFERENCES public.tasks(id);
ALTER TABLE ONLY public.task_transitions
    ADD CONSTRAINT task_transitions_task_id_fkey FOREIGN KEY (task_id) REFERENCES public.tasks(id);

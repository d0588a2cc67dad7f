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
ALTER TABLE ONLY public.tasks ALTER COLUMN "position" SET DEFAULT nextval('public.tasks_position_seq'::regclass);
ALTER TABLE ONLY public.tickets ALTER COLUMN "position" SET DEFAULT nextval('public.tickets_position_seq'::regclass);
INSERT INTO public.agent_cursors VALUES ('6d65c6f367f6719f', 'd929380825c0e589ac2a6c2c8c3fa527', 9);
INSERT INTO public.agent_cursors VALUES ('3a6eed253d006aee', '402e5857df81cc303b2ca2c915b3cc37', 2);
INSERT INTO public.agent_cursors VALUES ('d12ec9ac5485bf76', '526e65be4f8e61d715b83297ee9f4b56', 1);
INSERT INTO public.alembic_version VALUES ('0008');
INSERT INTO public.api_keys VALUES (1, 'c4fa65c5b163a4c5', 'first', 'default', '["ADMIN", "OPERATOR", "SERVICE"]', '08c06cbd4bd28c927814c2c5ae21c0517584a5aa0274fd27faa1236d5794e4b0', 1798619330.2525399, NULL, true);
INSERT INTO public.api_keys VALUES (2, 'ce7a023d07da7515', 'retired', 'default', '["SERVICE"]', 'f5a9d2ff861256730e0f79f0b094c55eb59a3c7f47e125158b29bf19ba68f312', 1798619330.326484, 1798619330.334039, false);
INSERT INTO public.api_keys VALUES (3, 'a365362050ac213b', 'desk', 'default', '["OPERATOR"]', '83b55da04cc214df09a9a83ab54ce06d9fff3f9295fae828461dcb2bb7fed92d', 1798619330.345007, NULL, false);
INSERT INTO public.audit_records VALUES ('default', 1, 1798619331.263888, 'verdict', 'чат/1', '6d65c6f367f6719f', 'ff778f3ccf40', '{"action": "entrypoint", "command": "sleep 3000", "decision": "allow", "class": "P2", "rule": "entrypoint", "words": "sleep 3000", "salt": "5a6297616baea0aa647f519fdb950e60", "seal": ""}', 'c86b65f83ca134cae10d00520535b3baa64945bc3b84ab5b19acc36e52559b9d', false);
INSERT INTO public.audit_records VALUES ('default', 2, 1798619331.28869, 'verdict', 'чат/1', '6d65c6f367f6719f', 'e10ec8cda684', '{"action": "command", "command": "echo kept > notes; echo mine > ~/profile", "lease": "a0d1b2e54c51567f", "decision": "allow", "class": "P2", "rule": "redirect.create", "words": "echo kept > notes", "requester": "@user:example.org", "salt": "ee58f582effbc7e8553a0a575b91ee08", "seal": "b9796054820b23aa017dfe34138551372b782c111af53519c8a4120a584b31fd"}', 'b108ab671300503423f4a3d7d4c4162631743fe5345435c0b33c7f723d0174e3', false);
INSERT INTO public.audit_records VALUES ('default', 3, 1798619331.2937, 'outcome', 'чат/1', '6d65c6f367f6719f', 'e10ec8cda684', '{"outcome": "exited", "exit_code": "0", "seal": "16f43b7faebc5d004c3456b3e82a8b87ba342e73c02a11bca555df41e461bffe"}', 'fa6049b02d115ffcd7956f68592aae0d6a475682d5423d9d49194c613f022d66', false);
INSERT INTO public.audit_records VALUES ('default', 4, 1798619331.436918, 'verdict', 'чат/1', '6d65c6f367f6719f', 'b1f1f9072bc2', '{"action": "command", "command": "git push", "lease": "a0d1b2e54c51567f", "decision": "deny", "class": "P2", "rule": "policy: git push", "words": "git push", "requester": "@user:example.org", "salt": "da23e695c212853457a2ee8584a74ea8", "seal": "ab3970900af1b4ad2879f00c6e66ef78f726a2332d22f882dfc1f5d3cb5447c7"}', 'affbfaaa07579eaa3f77b68c8f580c5360dcf56384023149a50e5b2b159e54fb', false);
INSERT INTO public.audit_records VALUES ('default', 5, 1798619331.437009, 'outcome', 'чат/1', '6d65c6f367f6719f', 'b1f1f9072bc2', '{"outcome": "refused", "exit_code": "126", "message": "denied: it matches the policy''s rule to deny `git push`", "salt": "979b07c616b7d14e91a2565adb94ddfa", "seal": "70f3ea62311ae2117b790ae8e009a66e84637bd8c23c8203437a60602b437ed3"}', '07ff2e24efa931a08fefda28336db81967136ea85002b4607e66c351b77c5a82', false);
INSERT INTO public.audit_records VALUES ('default', 6, 1798619331.447188, 'verdict', 'чат/1', '6d65c6f367f6719f', '3a6dd552c737', '{"action": "command", "command": "rm -f absent", "lease": "a0d1b2e54c51567f", "decision": "ask", "class": "P1", "rule": "rm.delete-missing", "words": "rm -f absent", "ticket": "4e821b3b3231", "requester": "@user:example.org", "salt": "758e19ad9439cea312506496e7a1b6d9", "seal": "4ab01eb452d9cca91c109e13d45ed5656851791a9f6e0b4e5e35f27076944fdb"}', '04cd6f7299691e901e962e766ccab9844d5171fc369a8c7b89191cb0da6b43d7', false);
INSERT INTO public.audit_records VALUES ('default', 7, 1798619331.517898, 'decision', 'чат/1', '6d65c6f367f6719f', '3a6dd552c737', '{"ticket": "4e821b3b3231", "decision": "approved", "decider": "first", "comment": "fine", "digest": "cd959b2ad24cd9ac6d9768543d63e2bc0f6a97fe3165150d91b8e3919498f29d", "remembered_rule": "rm.delete-missing", "on_behalf_of": "@operator:example.org", "requester": "@user:example.org", "salt": "41e618b61adabf67c9a830778cfe1a08", "seal": "51d44db1574bf9785f3518d418681bbe04cc4d07aefed1fd012aef3ce3769c1c"}', '1886092ac4e4d981865674a21fb252807ff4e7dd470af644e22191cb9193bbac', false);
INSERT INTO public.audit_records VALUES ('default', 8, 1798619331.56279, 'outcome', 'чат/1', '6d65c6f367f6719f', '3a6dd552c737', '{"outcome": "exited", "exit_code": "0", "ticket": "4e821b3b3231", "seal": "2314cb94bfc0bae14ff4df3073d0d46e388a198d741e020d31fa02c45ce4e4ec"}', 'bbe374bf344a4f9323af42f6495a12047cdbd4a01722441c8f3d62d6b117f518', false);
INSERT INTO public.audit_records VALUES ('default', 9, 1798619331.57122, 'verdict', 'чат/1', '6d65c6f367f6719f', '830fdf992ab3', '{"action": "command", "command": "kill 99999", "lease": "a0d1b2e54c51567f", "decision": "ask", "class": "P1", "rule": "kill", "words": "kill 99999", "ticket": "e158e43de3e0", "requester": "@user:example.org", "salt": "b225a77364e5400d887883fa49ab878b", "seal": "cae718b4ab587815b67869168698c86398d88ca2b1b1f017d597a08d79494a37"}', '12d1206906af8663f4d2dc99c57db57036810f5053b5ed7e8a08ec4a2b7a59e0', false);
INSERT INTO public.audit_records VALUES ('default', 10, 1798619331.630536, 'decision', 'чат/1', '6d65c6f367f6719f', '830fdf992ab3', '{"ticket": "e158e43de3e0", "decision": "rejected", "decider": "first", "comment": "it''s not ours", "digest": "d85ff7ed47915c3caf575ac0252547aa9cda9608a55be8acefeb05dcf0ad87c6", "requester": "@user:example.org", "salt": "e60a440eed78652c70d68751b87896b0", "seal": "b05fac906bdff303f4ca93ce683c01c016f80057c604ed5e78d880a46dab7e1a"}', '77c364b80bbbb3a00f8018862441d01ff6e954e43c4f1a4e98ce448bd3a8eea7', false);
INSERT INTO public.audit_records VALUES ('default', 11, 1798619331.641878, 'outcome', 'чат/1', '6d65c6f367f6719f', '830fdf992ab3', '{"outcome": "refused", "exit_code": "126", "message": "rejected by first: it''s not ours", "ticket": "e158e43de3e0", "salt": "2c0031b870ca938fb5f5b007141f36c5", "seal": "14565a29e8def602ef5f0b9497c206e144d099ae9ebe2c7857cfb58de62dae77"}', '7475690c85c2c93722be7fed6918a220d0ee153a1ae7fbfb253bba7c10f4b285', false);
INSERT INTO public.audit_records VALUES ('default', 12, 1798619331.832294, 'changes', 'staged', '', '', '{"outcome": "proposed", "key": "first", "ticket": "3dfd1324fcd2", "seal": "aee20c753827762bd71598ab0fba2425f52c388ec07707f18e0247c684dbc624"}', 'a38eeaa030817c17c1f68fb214c70b2f4cfe4a8ea610d72829353c548a45c050', false);
INSERT INTO public.audit_records VALUES ('default', 13, 1798619331.856254, 'decision', 'staged', '', '', '{"ticket": "3dfd1324fcd2", "decision": "approved", "decider": "first", "digest": "47e48c7088c92ed8b303f31a9ab6733da91b9c057fbbb5408aacac92d867c01d", "salt": "a08aeb156b0e9f84d5656ba08f5e9500", "seal": "39a7482301813664ce5ca9ca0089e961b82a059b2fb69fbc0f91177131e89284"}', 'bd4b23938bb3af77d2186018fc1b8fe4e9fd1847bd4af953568e45edb3e927ae', false);
INSERT INTO public.audit_records VALUES ('default', 14, 1798619331.799418, 'verdict', 'staged', '3a6eed253d006aee', '053342d55fed', '{"action": "command", "command": "mkdir tree; echo 1 > tree/old; echo 2 > gone", "lease": "5339a6d20965164f", "decision": "allow", "class": "P2", "rule": "mkdir.create", "words": "mkdir tree", "salt": "72a4f2b051a58fe385b075ee70187868", "seal": "9e45daff1f01df2fad93335c3d40e7fa23faef9d9e91562f8297ed0bc4b23672"}', 'ac31788ffdcc332acb75a3888f7b1586abbb09468b7bc5e4a705dc84f9e24489', false);
INSERT INTO public.audit_records VALUES ('default', 15, 1798619331.808099, 'outcome', 'staged', '3a6eed253d006aee', '053342d55fed', '{"outcome": "exited", "exit_code": "0", "seal": "fb8a9f00f2b775a270b7e4a086560173aa5f1ea4e0d614eaa65e1141ecbf928e"}', 'c56cc34f00b505f5f333dee6df1cb9aa8ec9ca550049551c4ebda012d3729eb2', false);
INSERT INTO public.audit_records VALUES ('default', 16, 1798619332.055639, 'stop', 'staged', '3a6eed253d006aee', '', '{"reason": "it was stopped", "salt": "3e9aab0122f968e1bd4f9fbd46790691", "seal": "d729c9e1cab08a4def8b222ff1cae32624c583511712659a6848f81f81234317"}', '5bc046f587bb50e803abe2988d9e186eeca40e1989511ef8504601668b2de135', false);
INSERT INTO public.audit_records VALUES ('default', 17, 1798619332.186367, 'changes', 'staged', '', '', '{"outcome": "applied", "ticket": "3dfd1324fcd2", "seal": "d48de5a5f602064deac06e059d2cdba8bda10f800e1b2c3912e7edddb0bb8a09"}', '195714f372720aab9e1da239e4b5ff37e3c3f57ee579026ae3fa015e8f7f18cb', false);
INSERT INTO public.audit_records VALUES ('default', 18, 1798619332.206428, 'verdict', 'staged', '3a6eed253d006aee', '03c459ad0077', '{"action": "command", "command": "echo 3 > new; ln -s new link; rm gone", "lease": "5339a6d20965164f", "decision": "allow", "class": "P2", "rule": "redirect.create", "words": "echo 3 > new", "salt": "50c998868b6747f33de3188bfe7bab5b", "seal": "c814d647eefbb9e457b53177a4739d37199e2d65adc075c405a7ca79295ce074"}', '979797a172fcea0c2111072d42c1ee71ff2781abeb0b9d7030b06b72b367e6b2', false);
INSERT INTO public.audit_records VALUES ('default', 19, 1798619332.21413, 'outcome', 'staged', '3a6eed253d006aee', '03c459ad0077', '{"outcome": "exited", "exit_code": "0", "seal": "9cdd7ae2bd9c5cb098fa3295d246c56f9c42fa5f8e76b253bbf6cf37c7157d7d"}', 'f07dfd6dbbc557efbddc3d089d95ae2e90fe0a145a6a8962c4f0256cf2bcc141', false);
INSERT INTO public.audit_records VALUES ('default', 20, 1798619332.265086, 'stop', 'staged', '3a6eed253d006aee', '', '{"reason": "its last lease was revoked", "salt": "be99fb1330473cbc04d1b4d91b0bac4b", "seal": "15dce6deaac423d94c5ae2fd5837257e8786cccd5e060540aace193fc7ce7951"}', '7e39ded05e14752c863b31c0b39bd7883179b6a8c72185305f64c9e01a1c8eb4', false);
INSERT INTO public.audit_records VALUES ('default', 21, 1798619332.401435, 'verdict', 'running', 'd12ec9ac5485bf76', 'b59921680479', '{"action": "command", "command": "rm -f absent", "lease": "862b8e8071451dfa", "decision": "ask", "class": "P1", "rule": "rm.delete-missing", "words": "rm -f absent", "ticket": "9ac7ae5be767", "salt": "386ebb06d57eda5a4f71adaeb20a742f", "seal": "b89bbb5ad6c2592c16696e834d10b7008ce915417b2c6ccc67bc43fd3513d128"}', '1366f3d378c901d85a6b9a0fc7a787dc989a460b014bf8558c9e542375febfda', false);
INSERT INTO public.audit_records VALUES ('default', 22, 1798619332.553593, 'stop', 'stopped', 'da8cdb12faae12f6', '', '{"reason": "it was stopped", "salt": "6ee948de1bb9e3d5251a16b7338541b3", "seal": "31d861eb545a2d5e18914b1d9335ee16cb0b505586f12ff74d58954e017b8ace"}', 'f901fdaa5ca0c7a8ff76899eb725a5415040a0a179869b2b08d192ed50f22e3f', false);
INSERT INTO public.audit_records VALUES ('default', 23, 1798619332.652945, 'verdict', 'erased', '1337316542479b6d', '972afa76b59f', '{"action": "command", "decision": "ask", "class": "P1", "ticket": "200e2e64d9eb", "seal": "dc4fc1c6a72471597c5498aba098d458a395173895513ba7a20177ebb8e3d09b"}', '2206252691fd3169f92d1104bcdba313ce3751dd5010433dc72bed1e36bc39a0', true);
INSERT INTO public.audit_records VALUES ('default', 24, 1798619332.694291, 'decision', 'erased', '1337316542479b6d', '972afa76b59f', '{"ticket": "200e2e64d9eb", "decision": "rejected", "decider": "first", "seal": "e5f800571e32e3c6426142809f03ff077a4aca689cde2e07903712e56f48bf4e"}', '92296c9ae8f7b04256863b89a5aced4882cd84609a34e5be84e6ef68b7dcf657', true);
INSERT INTO public.audit_records VALUES ('default', 27, 1798619332.771111, 'erasure', 'erased', '', '', '{"key": "first", "seal": "6593372867c570febcdaa0488b8d836a4c47c348b28c3130eeacffc51f2d513c"}', '7c7544be74d11baaebf88dc1ab9de1ad5d890a63b3c68bb329b5b8a2aa5b0efa', false);
INSERT INTO public.audit_records VALUES ('default', 25, 1798619332.710116, 'outcome', 'erased', '1337316542479b6d', '972afa76b59f', '{"outcome": "refused", "exit_code": "126", "ticket": "200e2e64d9eb", "seal": "8852fe81cf8f3974bc52b974f0f7a9b7e3d1a21f30e299a508fe1eb960df6688"}', '1e528f6317f0bcc922e106f628e4859749ff02eeb0264a6b1b3ca366efdd35ca', true);
INSERT INTO public.audit_records VALUES ('default', 26, 1798619332.760023, 'stop', 'erased', '1337316542479b6d', '', '{"seal": "981f8ab04e669d256e75a861a7ff7901ec2f64a252f0a24af146ec65373b88d7"}', '826a690403fbde6f9c94c355c69a5f77a39bb2f6a14e3e42a4ac542f2f7cc1b0', true);
INSERT INTO public.audit_records VALUES ('default', 28, 1798619332.934122, 'task_resolved', 'чат/1', '', '', '{"task_id": "6b34c0c40af5c7b1aab2", "decider": "first", "on_behalf_of": "@operator:example.org", "seal": "101c6d774c92930c1a7f5fcac0d8c9c4aaae31b4d24adc08d94bed988698efaa"}', 'dbfb5ba477e685c5f64a45df3a7765feddd8021d9ff3a80a18eeba9eb3ba5118', false);
INSERT INTO public.audit_records VALUES ('default', 29, 1798619332.946986, 'task_failed', 'чат/1', '', '', '{"task_id": "6b34c0c4eb6353c078b0", "decider": "first", "seal": "4f30b6ba8b002117cd3caa2d36bb9a5a7569db6595461f9f65465fac951c81ef"}', '24c85f0f904fc360cb481b3d81703dc5eae48c857043e39c2c53f115d14c49b9', false);
INSERT INTO public.audit_records VALUES ('default', 30, 1798619332.983824, 'task_claimed', 'чат/1', '', '', '{"task_id": "6b34c0c4276b34f3bdc5", "decider": "first", "seal": "a29cf66c5d5aa1c1623e0f64dc993ef8fc110e44565e2895176789bf7e376eaf"}', 'b63c9171aee1416487641b0ecb7ed7403022c1e6b3fce127c95327cc2128d85c', false);
INSERT INTO public.chat_settings VALUES ('default', 'чат/1', 'Отчёт', '{"team": "billing"}', NULL);
INSERT INTO public.chats VALUES ('default', 'чат/1', '8b0ef56c68e5d166', NULL, NULL);
INSERT INTO public.chats VALUES ('default', 'staged', '01ae2cbc55fce4e9', 1798619332.272013, '');
INSERT INTO public.chats VALUES ('default', 'running', 'b15605ec622f3469', NULL, NULL);
INSERT INTO public.chats VALUES ('default', 'stopped', '9206976604673b63', NULL, NULL);
INSERT INTO public.erasures VALUES ('0020c5c158677069', 'default', 'erased', 'first', '[]', '["200e2e64d9eb"]', 27, 1798619332.7711112, true);
INSERT INTO public.installation VALUES ('d4b08e6f');
INSERT INTO public.leases VALUES ('a0d1b2e54c51567f', '6d65c6f367f6719f', 'c4fa65c5b163a4c5', '2b17086cc6583f1c55811ae64494da46aaff5346d1fae89eb0f3bcaefaa18696', '["EXECUTE", "READ", "WRITE"]', 900, 1798619330.3688238, 1798619331.6709616, 'f2987e8606121a1b4a20a62197068a99', true, '', '@user:example.org');
INSERT INTO public.leases VALUES ('5339a6d20965164f', '3a6eed253d006aee', 'c4fa65c5b163a4c5', 'dadbba4550381b35a12612f62ce9f250e83040bace03d7bde7b5478ef3d12ecf', '["EXECUTE", "READ", "WRITE"]', 900, 1798619331.6881, 1798619332.2255347, '6ab1b34e6ad4606f752e59f2d5f26459', true, '', '');
INSERT INTO public.leases VALUES ('862b8e8071451dfa', 'd12ec9ac5485bf76', 'c4fa65c5b163a4c5', '7133cc417785323edae4f30535278c0856d5dc63601f20d751ad0c3ff07403a9', '["EXECUTE", "READ", "WRITE"]', 900, 1798619332.2914698, 1798620232.2914698, 'a55be29e52bc6983d23e6c6a0243d9b5', false, '', '');
INSERT INTO public.leases VALUES ('0848ca01c4912c62', 'da8cdb12faae12f6', 'c4fa65c5b163a4c5', '9299c441b8ea44500418917b912ad4a46e0ae0e168d381b7c4cacd1729b4d642', '["EXECUTE", "READ", "WRITE"]', 900, 1798619332.4598882, 1798620232.4598882, 'ef8132b6361275e55cc9b8b5b3e8db8f', false, '', '');
INSERT INTO public.sandboxes VALUES (2, '3a6eed253d006aee', 'default', 'staged', '', '01ae2cbc55fce4e9', '{"policy": {"profile": "default", "isolation": 1, "backend": "process", "images": [], "read_only": [], "read_write": [], "copy_on_write": [], "denied": [], "staged": true, "workspace_path": 1, "checkpoints": 1, "review": 1, "writable_root": false, "home": 1, "network": 1, "allow": [], "upstreams": [], "unlisted": 1, "public_ports": false, "commands": 2, "rules": [], "on_expiry": 1}, "workspace": "", "host_paths": {}}', 'DELETED', 'its last lease was revoked', '', 1798619331.6880767, 1798619331.6880767, 1799224131.6880767, 1798619332.272013, NULL, '', 'e7c7e8cf', 2, 8, '{}', NULL, NULL, '[]');
INSERT INTO public.sandboxes VALUES (1, '6d65c6f367f6719f', 'default', 'чат/1', 'helper', '8b0ef56c68e5d166', '{"policy": {"profile": "default", "isolation": 1, "backend": "process", "images": [], "read_only": ["/usr/share"], "read_write": [], "copy_on_write": [], "denied": ["/workspace/.env"], "staged": false, "workspace_path": 1, "checkpoints": 1, "review": 1, "writable_root": false, "home": 1, "network": 2, "allow": ["*.example.com:443"], "upstreams": [], "unlisted": 1, "public_ports": false, "tools": ["read", "shell"], "entrypoint": {"argv": ["sleep", "3000"], "port": 0, "ready_timeout": 30.0}, "commands": 2, "rules": [{"match": "git push", "decision": 1}], "on_expiry": 1}, "workspace": "", "host_paths": {"/usr/share": "/usr/share"}}', 'RUNNING', '', 'unix:///var/lib/sandward/run/d4b08e6f/6d65c6f367f6719f/agent.sock', 1798619330.3687992, 1798619330.3687992, 1799224130.3687992, NULL, NULL, '', 'e7c7e8cf', 2, 2, '{}', NULL, NULL, '["@user:example.org"]');
INSERT INTO public.sandboxes VALUES (3, 'd12ec9ac5485bf76', 'default', 'running', '', 'b15605ec622f3469', '{"policy": {"profile": "default", "isolation": 1, "backend": "process", "images": [], "read_only": [], "read_write": [], "copy_on_write": [], "denied": [], "staged": false, "workspace_path": 1, "checkpoints": 1, "review": 1, "writable_root": false, "home": 1, "network": 1, "allow": [], "upstreams": [], "unlisted": 1, "public_ports": false, "commands": 2, "rules": [], "on_expiry": 1}, "workspace": "", "host_paths": {}}', 'RUNNING', '', 'unix:///var/lib/sandward/run/d4b08e6f/d12ec9ac5485bf76/agent.sock', 1798619332.291446, 1798620232.2914698, 1799224132.291446, NULL, NULL, '', 'e7c7e8cf', 1, 1, '{}', NULL, NULL, '[]');
INSERT INTO public.sandboxes VALUES (4, 'da8cdb12faae12f6', 'default', 'stopped', '', '9206976604673b63', '{"policy": {"profile": "default", "isolation": 1, "backend": "process", "images": [], "read_only": [], "read_write": [], "copy_on_write": [], "denied": [], "staged": false, "workspace_path": 1, "checkpoints": 1, "review": 1, "writable_root": false, "home": 1, "network": 1, "allow": [], "upstreams": [], "unlisted": 1, "public_ports": false, "commands": 2, "rules": [], "on_expiry": 1}, "workspace": "", "host_paths": {}}', 'STOPPED', '', '', 1798619332.4598632, 1798620232.4598882, 1799224132.4598632, NULL, NULL, '', 'e7c7e8cf', 1, 3, '{}', NULL, NULL, '[]');
INSERT INTO public.task_counter VALUES (20, '{"a": "default"}');
INSERT INTO public.task_transitions VALUES ('default', 1, '6b34c0c415c92de6d53b', 'INIT', false);
INSERT INTO public.task_transitions VALUES ('default', 2, '6b34c0c415c92de6d53b', 'AGENT_A_WORKING', false);
INSERT INTO public.task_transitions VALUES ('default', 3, '6b34c0c40af5c7b1aab2', 'INIT', false);
INSERT INTO public.task_transitions VALUES ('default', 4, '6b34c0c40af5c7b1aab2', 'AGENT_A_WORKING', false);
INSERT INTO public.task_transitions VALUES ('default', 5, '6b34c0c415c92de6d53b', 'COMPLETED', false);
INSERT INTO public.task_transitions VALUES ('default', 6, '6b34c0c4eb6353c078b0', 'INIT', false);
INSERT INTO public.task_transitions VALUES ('default', 7, '6b34c0c4eb6353c078b0', 'AGENT_A_WORKING', false);
INSERT INTO public.task_transitions VALUES ('default', 8, '6b34c0c40af5c7b1aab2', 'HUMAN_WORKING', false);
INSERT INTO public.task_transitions VALUES ('default', 9, '6b34c0c451aceae51a5f', 'INIT', false);
INSERT INTO public.task_transitions VALUES ('default', 10, '6b34c0c451aceae51a5f', 'AGENT_A_WORKING', false);
INSERT INTO public.task_transitions VALUES ('default', 11, '6b34c0c4eb6353c078b0', 'HUMAN_WORKING', false);
INSERT INTO public.task_transitions VALUES ('default', 12, '6b34c0c4276b34f3bdc5', 'INIT', false);
INSERT INTO public.task_transitions VALUES ('default', 13, '6b34c0c4276b34f3bdc5', 'AGENT_A_WORKING', false);
INSERT INTO public.task_transitions VALUES ('default', 14, '6b34c0c451aceae51a5f', 'HUMAN_WORKING', false);
INSERT INTO public.task_transitions VALUES ('default', 15, '6b34c0c4276b34f3bdc5', 'HUMAN_WORKING', false);
INSERT INTO public.task_transitions VALUES ('default', 16, '6b34c0c40af5c7b1aab2', 'COMPLETED', false);
INSERT INTO public.task_transitions VALUES ('default', 17, '6b34c0c4eb6353c078b0', 'FAILED', false);
INSERT INTO public.task_transitions VALUES ('default', 18, '6b34c0c451aceae51a5f', 'CANCELLED', false);
INSERT INTO public.task_transitions VALUES ('default', 19, '6b34c0c4276b34f3bdc5', 'HUMAN_WORKING', false);
INSERT INTO public.task_transitions VALUES ('default', 20, '6b34c0c4276b34f3bdc5', 'HUMAN_WORKING', false);
INSERT INTO public.tasks VALUES (1, '6b34c0c415c92de6d53b', 'default', 'чат/1', '{''add'': [2, 3]}', 'COMPLETED', '', 1, NULL, false, false, 3, 1798619332.7998385, 1798619332.8311362, '{"id":"6b34c0c415c92de6d53b","tenant":"default","input":{"add":[2,3]},"chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798619332.7998385,"update_time":1798619332.8311362,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"{''add'': [2, 3]}","request_digest":"eeefa1c8673afa65a3e282948e726f8c60d059319f40a5eaa8679843efebc2ac","trace_parent":"","human_timeout":null,"state":4,"stage":0,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798619332.808218,"end_time":1798619332.8311362,"error":"","context":{}}],"result":{"sum":5},"reason":"","claimant":"","on_behalf_of":"","requester":"","messages":[],"files":[],"hand_backs":0,"stage_time":1798619332.7998385,"progress":null,"due_time":null,"claimed":false,"fence":3,"transitions":[]}');
INSERT INTO public.tasks VALUES (2, '6b34c0c40af5c7b1aab2', 'default', 'чат/1', 'a', 'COMPLETED', '', 2, NULL, false, false, 4, 1798619332.8185694, 1798619332.934122, '{"id":"6b34c0c40af5c7b1aab2","tenant":"default","input":"a","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798619332.8185694,"update_time":1798619332.934122,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"a","request_digest":"95e464066af3b6d859b6826bfa56aade72e94b9279d744fd86df0ab98be0098e","trace_parent":"","human_timeout":null,"state":4,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798619332.8233745,"end_time":1798619332.8464036,"error":"not arithmetic","context":{"tried":["adding"]}},{"agent":"human","number":1,"start_time":1798619332.8464036,"end_time":1798619332.934122,"error":"","context":{"operator":"first","on_behalf_of":"@operator:example.org"}}],"result":{"text":"done by hand"},"reason":"","claimant":"first","on_behalf_of":"@operator:example.org","requester":"","messages":[],"files":[],"hand_backs":0,"stage_time":1798619332.8464036,"progress":null,"due_time":null,"claimed":false,"fence":4,"transitions":[]}');
INSERT INTO public.tasks VALUES (3, '6b34c0c4eb6353c078b0', 'default', 'чат/1', 'b', 'FAILED', '', 3, NULL, false, false, 4, 1798619332.8344383, 1798619332.9469864, '{"id":"6b34c0c4eb6353c078b0","tenant":"default","input":"b","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798619332.8344383,"update_time":1798619332.9469864,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"b","request_digest":"d90c50f71ab481a2d87beeeee5ad41f70634059f3fc60e1e11606832b5c407de","trace_parent":"","human_timeout":null,"state":5,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798619332.8389046,"end_time":1798619332.8602304,"error":"not arithmetic","context":{"tried":["adding"]}},{"agent":"human","number":1,"start_time":1798619332.8602304,"end_time":1798619332.9469864,"error":"nobody could","context":{"operator":"first"}}],"result":null,"reason":"nobody could","claimant":"first","on_behalf_of":"","requester":"","messages":[],"files":[],"hand_backs":0,"stage_time":1798619332.8602304,"progress":null,"due_time":null,"claimed":false,"fence":4,"transitions":[]}');
INSERT INTO public.tasks VALUES (4, '6b34c0c451aceae51a5f', 'default', 'чат/1', 'c', 'CANCELLED', '', 4, NULL, false, false, 4, 1798619332.8499072, 1798619332.9605608, '{"id":"6b34c0c451aceae51a5f","tenant":"default","input":"c","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798619332.8499072,"update_time":1798619332.9605608,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"c","request_digest":"ee3e5ce4ace632aa47f7d6ad2af10dd0faf7e03ccd4ef4acfbd9e61b63b63283","trace_parent":"","human_timeout":null,"state":6,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798619332.8541145,"end_time":1798619332.8757894,"error":"not arithmetic","context":{"tried":["adding"]}}],"result":null,"reason":"cancelled by first: no longer wanted","claimant":"","on_behalf_of":"","requester":"","messages":[],"files":[],"hand_backs":0,"stage_time":1798619332.8757894,"progress":null,"due_time":null,"claimed":false,"fence":4,"transitions":[]}');
INSERT INTO public.tasks VALUES (5, '6b34c0c4276b34f3bdc5', 'default', 'чат/1', 'd', 'HUMAN_WORKING', '', 5, NULL, false, false, 5, 1798619332.8635955, NULL, '{"id":"6b34c0c4276b34f3bdc5","tenant":"default","input":"d","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798619332.8635955,"update_time":1798619332.983824,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"d","request_digest":"315c94427aefa22c9f327522123face45a4c6152d76e6bd7d63a7077e792a2ab","trace_parent":"","human_timeout":null,"state":3,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798619332.8672364,"end_time":1798619332.8943467,"error":"not arithmetic","context":{"tried":["adding"]}}],"result":null,"reason":"","claimant":"first","on_behalf_of":"","requester":"","messages":[{"text":"any news?","create_time":1798619332.9710686,"request_id":"","kind":1,"file_ids":[],"sender":"first","on_behalf_of":""}],"files":[],"hand_backs":0,"stage_time":1798619332.8943467,"progress":null,"due_time":null,"claimed":false,"fence":5,"transitions":[]}');
INSERT INTO public.tickets VALUES (1, '4e821b3b3231', 'default', 'чат/1', '6d65c6f367f6719f', 'd929380825c0e589ac2a6c2c8c3fa527', '3a6dd552c737', 'cd959b2ad24cd9ac6d9768543d63e2bc0f6a97fe3165150d91b8e3919498f29d', 'rm.delete-missing', '{"actionId": "3a6dd552c737", "command": "rm -f absent", "cwd": "/workspace", "verdict": {"decision": "DECISION_ASK", "finding": {"risk": "RISK_P1", "rule": "rm.delete-missing", "reason": "deletes /workspace/absent, which isn''t there yet", "words": "rm -f absent"}, "wall": "WALL_GATE"}, "digest": "cd959b2ad24cd9ac6d9768543d63e2bc0f6a97fe3165150d91b8e3919498f29d"}', 1798619331.475919, 1798622931.475919, 1798619391.5786896, 'APPROVED', 1798619331.5178983, 'first', '@operator:example.org', 'fine', true, false, 7, '["@user:example.org"]');
INSERT INTO public.tickets VALUES (2, 'e158e43de3e0', 'default', 'чат/1', '6d65c6f367f6719f', 'd929380825c0e589ac2a6c2c8c3fa527', '830fdf992ab3', 'd85ff7ed47915c3caf575ac0252547aa9cda9608a55be8acefeb05dcf0ad87c6', 'kill', '{"actionId": "830fdf992ab3", "command": "kill 99999", "cwd": "/workspace", "verdict": {"decision": "DECISION_ASK", "finding": {"risk": "RISK_P1", "rule": "kill", "reason": "signals a process", "words": "kill 99999"}, "wall": "WALL_GATE"}, "digest": "d85ff7ed47915c3caf575ac0252547aa9cda9608a55be8acefeb05dcf0ad87c6"}', 1798619331.5932477, 1798622931.5932477, 1798619391.6305358, 'REJECTED', 1798619331.6305358, 'first', '', 'it''s not ours', false, false, 10, '["@user:example.org"]');
INSERT INTO public.tickets VALUES (3, '3dfd1324fcd2', 'default', 'staged', '', '', '', '47e48c7088c92ed8b303f31a9ab6733da91b9c057fbbb5408aacac92d867c01d', '', '{"changes": {"digest": "47e48c7088c92ed8b303f31a9ab6733da91b9c057fbbb5408aacac92d867c01d", "added": 3, "sizeBytes": "4", "changes": [{"path": "gone", "kind": "KIND_ADDED", "newMode": 33188, "sizeBytes": "2", "diff": "@@ -0,0 +1 @@\n+2\n"}, {"path": "tree", "kind": "KIND_ADDED", "newMode": 16877}, {"path": "tree/old", "kind": "KIND_ADDED", "newMode": 33188, "sizeBytes": "2", "diff": "@@ -0,0 +1 @@\n+1\n"}], "restarts": true, "applied": true, "problem": ""}, "paths": [], "exclude": [], "include_ignored": false, "merge": false, "branch": "", "restart": "3a6eed253d006aee", "in_place": false}', 1798619331.8264022, 1798622931.8264022, 1798622991.8562546, 'APPROVED', 1798619331.8562546, 'first', '', '', false, false, 17, '[]');
INSERT INTO public.tickets VALUES (4, '9ac7ae5be767', 'default', 'running', 'd12ec9ac5485bf76', '526e65be4f8e61d715b83297ee9f4b56', 'b59921680479', '37ae82662d03c2d6ae1764147dbb5a6febe39c483ef0037875eeb42288054d05', 'rm.delete-missing', '{"actionId": "b59921680479", "command": "rm -f absent", "cwd": "/workspace", "verdict": {"decision": "DECISION_ASK", "finding": {"risk": "RISK_P1", "rule": "rm.delete-missing", "reason": "deletes /workspace/absent, which isn''t there yet", "words": "rm -f absent"}, "wall": "WALL_GATE"}, "digest": "37ae82662d03c2d6ae1764147dbb5a6febe39c483ef0037875eeb42288054d05"}', 1798619332.4119668, 1798622932.4119668, 1798622992.4119668, 'PENDING', NULL, '', '', '', false, false, 21, '[]');
INSERT INTO public.tickets VALUES (5, '200e2e64d9eb', 'default', 'erased', '1337316542479b6d', '700b447fe164daed0ddd831b5a4a50cf', '972afa76b59f', '', '', '{}', 1798619332.6567929, 1798622932.6567929, 1798619392.6942906, 'REJECTED', 1798619332.6942906, 'first', '', '', false, false, 24, '[]');
SELECT pg_catalog.setval('public.api_keys_position_seq', 3, true);
SELECT pg_catalog.setval('public.artifacts_position_seq', 1, false);
SELECT pg_catalog.setval('public.sandboxes_position_seq', 5, true);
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
ALTER TABLE ONLY public.task_files
    ADD CONSTRAINT task_files_task_id_fkey FOREIGN KEY (task_id) REFERENCES public.tasks(id);
ALTER TABLE ONLY public.task_transitions
    ADD CONSTRAINT task_transitions_task_id_fkey FOREIGN KEY (task_id) REFERENCES public.tasks(id);

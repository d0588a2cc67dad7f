BEGIN TRANSACTION;
CREATE TABLE agent_cursors (
	sandbox_id TEXT NOT NULL, 
	boot_id TEXT NOT NULL, 
	sequence BIGINT NOT NULL, 
	PRIMARY KEY (sandbox_id)
);
INSERT INTO "agent_cursors" VALUES('02be62e3de39d0b1','1a3cb3bc492a8096d11994383f964e54',9);
INSERT INTO "agent_cursors" VALUES('b6f53f072b88b8e4','71fec28f3e99823868481776cb50c69a',2);
INSERT INTO "agent_cursors" VALUES('0fb37f6095c94295','30d14e935c3ffceca17f56a0cc925819',1);
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0009');
CREATE TABLE api_keys (
	position INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	name TEXT NOT NULL, 
	tenant TEXT NOT NULL, 
	roles JSON NOT NULL, 
	token_hash TEXT NOT NULL, 
	create_time DOUBLE NOT NULL, 
	revoke_time DOUBLE, 
	first BOOLEAN NOT NULL, 
	PRIMARY KEY (position), 
	UNIQUE (id), 
	UNIQUE (token_hash)
);
INSERT INTO "api_keys" VALUES(1,'e24e5ed323dd5578','first','default','["ADMIN", "OPERATOR", "SERVICE"]','08c06cbd4bd28c927814c2c5ae21c0517584a5aa0274fd27faa1236d5794e4b0',1.798695608139229536e+09,NULL,1);
INSERT INTO "api_keys" VALUES(2,'22c72a9b4ad8d714','retired','default','["SERVICE"]','970971000e62c938b3bf4c11c2572823f4d25cd4b9a3fa183a926f0176cc2f0f',1.79869560819173097609e+09,1.79869560819472146034e+09,0);
INSERT INTO "api_keys" VALUES(3,'f1652cd7b087c8e3','desk','default','["OPERATOR"]','9f39c5899dbf782b19500674df53cd49bab3891514172e766b56d425b022d3a4',1.79869560819899749755e+09,NULL,0);
CREATE TABLE artifacts (
	position INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	tenant TEXT NOT NULL, 
	chat_id TEXT NOT NULL, 
	path TEXT NOT NULL, 
	request_id TEXT NOT NULL, 
	create_time DOUBLE NOT NULL, 
	size BIGINT NOT NULL, 
	sha256 TEXT NOT NULL, 
	PRIMARY KEY (position), 
	UNIQUE (id)
);
CREATE TABLE audit_records (
	tenant TEXT NOT NULL, 
	sequence BIGINT NOT NULL, 
	time DOUBLE NOT NULL, 
	kind TEXT NOT NULL, 
	chat_id TEXT NOT NULL, 
	sandbox_id TEXT NOT NULL, 
	action_id TEXT NOT NULL, 
	details JSON NOT NULL, 
	hash TEXT NOT NULL, erased BOOLEAN DEFAULT 0 NOT NULL, 
	PRIMARY KEY (tenant, sequence)
);
INSERT INTO "audit_records" VALUES('default',1,1.79869560893689703936e+09,'verdict','чат/1','02be62e3de39d0b1','9c088711ec5e','{"action": "entrypoint", "command": "sleep 3000", "decision": "allow", "class": "P2", "rule": "entrypoint", "words": "sleep 3000", "salt": "50ef69d5960cba1b9de61606aa788106", "seal": ""}','3b2cb668cee8cfd49f34edb2559e9eea4568034838e4a4fd0ebe6fd5e37fd8a3',0);
INSERT INTO "audit_records" VALUES('default',2,1.79869560894652199744e+09,'verdict','чат/1','02be62e3de39d0b1','900accc45f66','{"action": "command", "command": "echo kept > notes; echo mine > ~/profile", "lease": "f75520fba42dcd78", "decision": "allow", "class": "P2", "rule": "redirect.create", "words": "echo kept > notes", "requester": "@user:example.org", "salt": "b95e4d109efd1398c3d2a3beabfc005e", "seal": "0a1ecbd67a7a9a2d1e9558a1df0479cfec965a44a9e6c4c1e0676933b32d3ccf"}','abe8caaca4e5dd4662f1bf486f124b66321f50100fe47df93ca071624ef826f7',0);
INSERT INTO "audit_records" VALUES('default',3,1.79869560894873595233e+09,'outcome','чат/1','02be62e3de39d0b1','900accc45f66','{"outcome": "exited", "exit_code": "0", "seal": "f689ef482aceccf85e1c12a9fd0a7b385500ba1ae27270c9f65f3376e64f5209"}','66b2f125054134cb80677bd13673ffbbee229f4ace19d961859468096eb722b4',0);
INSERT INTO "audit_records" VALUES('default',4,1.79869560901222705837e+09,'verdict','чат/1','02be62e3de39d0b1','3b32fb4de8ad','{"action": "command", "command": "git push", "lease": "f75520fba42dcd78", "decision": "deny", "class": "P2", "rule": "policy: git push", "words": "git push", "requester": "@user:example.org", "salt": "b1b8f937be214f9b406231c3fbff080a", "seal": "6cf3130d308e8e271d5a097dcd614fb009c5fa28bd6634fd0ce20ac4a0a475a9"}','b5effa7adae8f46a248faffdd2e1bd4ee4d10fafb72bb6639b499d5cf397a052',0);
INSERT INTO "audit_records" VALUES('default',5,1.79869560901227498054e+09,'outcome','чат/1','02be62e3de39d0b1','3b32fb4de8ad','{"outcome": "refused", "exit_code": "126", "message": "denied: it matches the policy''s rule to deny `git push`", "salt": "3a5b5ecee29131514fbe57b706d6eabb", "seal": "b2b1cb35a41b2573056550ace27aea7339c21f98a46907d3a2577eb04f793b56"}','8532a630f97006330e4b1cd7e6110e06242a33f48c78984aca37598166e67c17',0);
INSERT INTO "audit_records" VALUES('default',6,1.79869560901472401621e+09,'verdict','чат/1','02be62e3de39d0b1','9f7689d3aa3c','{"action": "command", "command": "rm -f absent", "lease": "f75520fba42dcd78", "decision": "ask", "class": "P1", "rule": "rm.delete-missing", "words": "rm -f absent", "ticket": "69953f7110df", "requester": "@user:example.org", "salt": "39e694b3dffe4d49e06e1c8696b1a98e", "seal": "82513f4f6bdc1a07556837f430be66d5ba5ee7ad1ea824fc0e0a460508c0b006"}','bdabb05dee04837e28ccbf91e749420fb5d78dd4963271606bdab468fbc89579',0);
INSERT INTO "audit_records" VALUES('default',7,1798695609.03128,'decision','чат/1','02be62e3de39d0b1','9f7689d3aa3c','{"ticket": "69953f7110df", "decision": "approved", "decider": "first", "comment": "fine", "digest": "43292aa711793cdae3bf512ad0aa75944b71587c5b4c4d0e0b147b9575b48837", "remembered_rule": "rm.delete-missing", "on_behalf_of": "@operator:example.org", "requester": "@user:example.org", "salt": "7a0d3fbb1b54dd5e41b6c51706ac88b3", "seal": "dc5fb5a45d731615fe3957978d58955c6b809172fbd240b2c202d832019170ab"}','ec9f2554c5acaf11d623f95d09a12c8f4977485667c8f6afd6ee5bfa7c616319',0);
INSERT INTO "audit_records" VALUES('default',8,1798695609.04959,'outcome','чат/1','02be62e3de39d0b1','9f7689d3aa3c','{"outcome": "exited", "exit_code": "0", "ticket": "69953f7110df", "seal": "227794d512009c1a1d51d7334edd57298b92111bc8725146163c6823ba90c77d"}','de0f047897678497d396469218b1cad6c2ee7e130b41e32d42b59c70ce88ab94',0);
INSERT INTO "audit_records" VALUES('default',9,1.79869560905164694785e+09,'verdict','чат/1','02be62e3de39d0b1','81eb9e14481f','{"action": "command", "command": "kill 99999", "lease": "f75520fba42dcd78", "decision": "ask", "class": "P1", "rule": "kill", "words": "kill 99999", "ticket": "5dc01d332f61", "requester": "@user:example.org", "salt": "31f02467effc456c8368674d9dcba52e", "seal": "393c5101c41e204d3d8ec78162df219e36446e8ed4ef8158da6bfe53307a49b6"}','51cded12695d35d5412169243a88003d92df6405e6bd3fe1b3ed84cf6a4a5573',0);
INSERT INTO "audit_records" VALUES('default',10,1.79869560907906889915e+09,'decision','чат/1','02be62e3de39d0b1','81eb9e14481f','{"ticket": "5dc01d332f61", "decision": "rejected", "decider": "first", "comment": "it''s not ours", "digest": "0f633be3c3e6f5962a9ae42c2772eac74ab22f64a70a73979a4200b7938ca6e7", "requester": "@user:example.org", "salt": "274a08555d769d5de8daf52764d6fc2a", "seal": "aa3eb1c18858e4ae9c98cd5ecac208159e69110ae83ba0a6a238428d8d130b1c"}','292f5cea1fb2c21739b9e7f900de5fc63090c6594b7144d6d916d78ea0697607',0);
INSERT INTO "audit_records" VALUES('default',11,1.7986956090817260742e+09,'outcome','чат/1','02be62e3de39d0b1','81eb9e14481f','{"outcome": "refused", "exit_code": "126", "message": "rejected by first: it''s not ours", "ticket": "5dc01d332f61", "salt": "4bbe7ace9758c0864761ab39a0b3356d", "seal": "d3f237b2fd860580d0220c79952b6e50dccd3f50cf1598f7af4f83c9313e6d59"}','226b2099fa18ec375861b07c94fc9620bf5806ce975b5f12ca88c91598b930c7',0);
INSERT INTO "audit_records" VALUES('default',12,1.79869560915439891815e+09,'changes','staged','','','{"outcome": "proposed", "key": "first", "ticket": "9973dc40b6c1", "seal": "cbbb41da6434307b03ba865a933423b667c295d9d24ade0515c7285c21955607"}','648876aeda199bc1811701310e0c1b6168385d327f4c63ae570b3dad3caed006',0);
INSERT INTO "audit_records" VALUES('default',13,1.7986956091590929032e+09,'decision','staged','','','{"ticket": "9973dc40b6c1", "decision": "approved", "decider": "first", "digest": "1b94c7287e72e1af375114f7ada4ff2164cde6b906c9957ca53fca50242003f7", "salt": "475d1b867fd542657484e5fc106b8eaf", "seal": "477bf254c8686d5687b323e9d5d06591f4aafd5b2872aaf11b3f1448d50afcc8"}','c8ddc90d6aa804da808a2698e6f57990c39764b0c4f382ba305608d0d734006f',0);
INSERT INTO "audit_records" VALUES('default',14,1.79869560914180803305e+09,'verdict','staged','b6f53f072b88b8e4','9e82b26bbe3a','{"action": "command", "command": "mkdir tree; echo 1 > tree/old; echo 2 > gone", "lease": "954d47770dcca0b2", "decision": "allow", "class": "P2", "rule": "mkdir.create", "words": "mkdir tree", "salt": "71e18da5a4c784bcc31431b19c049e22", "seal": "98003b33736ee4abce67dddec0742c8d0881f723ffbda0af69c77e63c17edff2"}','d07d5b7ee582157307d63b941c52f5fb519d1ee348bd6c812c1735691a5ddeee',0);
INSERT INTO "audit_records" VALUES('default',15,1.79869560914659500127e+09,'outcome','staged','b6f53f072b88b8e4','9e82b26bbe3a','{"outcome": "exited", "exit_code": "0", "seal": "62d83de9eca5bd4f207f0c351514d4cd79ac9ab72300c6fd7d247929b8a065f9"}','6bf3ccb95559de2c90b81df20460ab70eb867bdc6f36b2275a45f744530142a6',0);
INSERT INTO "audit_records" VALUES('default',16,1.79869560925880599025e+09,'stop','staged','b6f53f072b88b8e4','','{"reason": "it was stopped", "salt": "ada9ddbac1a6995bcb8c16a48e0b3031", "seal": "ab0c5795c20ea638b37034267854784c7649a667de8941d45edd13f92806fbb8"}','7392445e6a34749ad2ace11eb10a7c7ef30a8f8151984796898df806a35c2bb8',0);
INSERT INTO "audit_records" VALUES('default',17,1.79869560931526303298e+09,'changes','staged','','','{"outcome": "applied", "ticket": "9973dc40b6c1", "seal": "9841e02ddaa45943d0c92742ab396a70c7249a5b21ddb0dcb94b336d969fdbaa"}','a9ea3db1d2043a1eb9cc22319c79c3dcc2013ce1f5a6b35fe241ec0498c0a883',0);
INSERT INTO "audit_records" VALUES('default',18,1.79869560932268190379e+09,'verdict','staged','b6f53f072b88b8e4','082d92bf71c1','{"action": "command", "command": "echo 3 > new; ln -s new link; rm gone", "lease": "954d47770dcca0b2", "decision": "allow", "class": "P2", "rule": "redirect.create", "words": "echo 3 > new", "salt": "f8e04518dea213aca3b752c5b308d626", "seal": "343295026cef9f16bf01afff8f4f0f09abe63968020670f2d24d11e753d5eee9"}','0d7d708e04207ecea4f8ac72aecd66b30f9406c718f6e43f5a9e44b2ae4e6466',0);
INSERT INTO "audit_records" VALUES('default',19,1.79869560932713103292e+09,'outcome','staged','b6f53f072b88b8e4','082d92bf71c1','{"outcome": "exited", "exit_code": "0", "seal": "2c103735eeb23c04501806d283859ee33a63fb4c3c1ef8b01bf41a46b69fc82b"}','6ec086faf239f12d6ecefad054bf05d79fb4e6408b9b1c01e4f6027e9486652b',0);
INSERT INTO "audit_records" VALUES('default',20,1.79869560934378099441e+09,'stop','staged','b6f53f072b88b8e4','','{"reason": "its last lease was revoked", "salt": "67fef1974658f2dc75aba315d33c4e92", "seal": "42f8f5243bd30e1e0aebdb805c349c80afa1ba755ebce73412eb2fdf982dcb2f"}','d8cdc7c532ec3d28b01a4162adc97dc534cd9fe2bb1fa79ec22f86d2b11ee7e6',0);
INSERT INTO "audit_records" VALUES('default',21,1.79869560938910388945e+09,'verdict','running','0fb37f6095c94295','51e29df38191','{"action": "command", "command": "rm -f absent", "lease": "9bfab54e47b05269", "decision": "ask", "class": "P1", "rule": "rm.delete-missing", "words": "rm -f absent", "ticket": "6d980e160e68", "salt": "fdcadb160ae8212d6210939fadb91d7f", "seal": "5d41275b56ba5ed055f47a3f6032dce8d79ce244706754a1254b255163500048"}','945c915b40e39372f49dd7ddc376a813be56dd761cc5802e150e9fbeaf28fd1b',0);
INSERT INTO "audit_records" VALUES('default',22,1.79869560943883204464e+09,'stop','stopped','b5413eb8eaf3f52f','','{"reason": "it was stopped", "salt": "9b94602cd5dd7ec4a348736a88338bd2", "seal": "8079e873ee1147d37b5f5842508f9e2c23c4d60621c81d6a02bc0ed32b5c7436"}','550ae8f17513d3856dceb02ff38dcf95aa6b7ebd237fbbc42eea51bb85108112',0);
INSERT INTO "audit_records" VALUES('default',23,1.79869560949183893202e+09,'verdict','erased','2ee5a4ca36dd7443','5e48a5d202ae','{"action": "command", "decision": "ask", "class": "P1", "ticket": "504bf5304f37", "seal": "4f4eb9f59ac4cebb15187c67fdce5b9d3f35e6399d7bf6fd76548ae19149efe0"}','11ee2e6a41e9773e886a4240631a16e6667fa24db622fe7133f1ec2da1df9012',1);
INSERT INTO "audit_records" VALUES('default',24,1.79869560949987411504e+09,'decision','erased','2ee5a4ca36dd7443','5e48a5d202ae','{"ticket": "504bf5304f37", "decision": "rejected", "decider": "first", "seal": "f74be83240f4e11556cd1e6518e4b6db88a71a0d87efaf5bc9cb539d4386d7b5"}','fec3ea43b49c21a66c1eb49bcf61cf6c4710fb70aa00fe939085445e72331495',1);
INSERT INTO "audit_records" VALUES('default',25,1.79869560951173806193e+09,'outcome','erased','2ee5a4ca36dd7443','5e48a5d202ae','{"outcome": "refused", "exit_code": "126", "ticket": "504bf5304f37", "seal": "ada93e00d9f57dae9cfe673a1d41bc9a5ed87912f97ee1e22c156e1689f8f254"}','c1bfc90a5f17587dba057b839413e6285a80da49c3846312c46bf62653d4fb2c',1);
INSERT INTO "audit_records" VALUES('default',26,1.79869560953354096417e+09,'stop','erased','2ee5a4ca36dd7443','','{"seal": "5ea37fcf2be64617dd6c2bf2db133a3bf3a698c0d12fbcf98b5f2d7edfabec82"}','426220560699f79150e1ddd8812f20c8e632e1a557a94c5a33f68a49f6e146fd',1);
INSERT INTO "audit_records" VALUES('default',27,1.79869560953873491287e+09,'erasure','erased','','','{"key": "first", "seal": "e5ad743abcb16098b58e9085af508ef61089a1a2444d69c356871d1355fa5d0d"}','5f4478e9d213fb28b3b8a1665140b906aa9c36f9606ad3451f5aa4072a6d7cdb',0);
INSERT INTO "audit_records" VALUES('default',28,1.79869560960882496833e+09,'task_resolved','чат/1','','','{"task_id": "6b35eab9ec3fff4b6d70", "decider": "first", "on_behalf_of": "@operator:example.org", "seal": "634dd62b4624cf21796c7bd30b3e7bb0f435105d49e0ab895373c9e8a0bdfd36"}','a737b37e3fa4aebe6b7a550916f1ca30324cca43a72321c47deda1acac42a381',0);
INSERT INTO "audit_records" VALUES('default',29,1.79869560961150097848e+09,'task_failed','чат/1','','','{"task_id": "6b35eab9fd5d965ee091", "decider": "first", "seal": "042eb4602cb40796f786d158d84b1e7dd4d8fe768913aa226bf2ef3c1f1652e5"}','9cf6f46d325f63139a5be30199cb1d3084476b44d28a222fa9909f79c86cc5f9',0);
INSERT INTO "audit_records" VALUES('default',30,1.79869560961781811713e+09,'task_claimed','чат/1','','','{"task_id": "6b35eab9c16776e8be2f", "decider": "first", "seal": "5b6229aaccb973fc40c4d1b81f301ee93fda5789f7b969af91b222fff3deff7f"}','ef20c3dad2b014b141a99de56b4d46aeeeebdd45c01a79cc0a85e26e109908fe',0);
CREATE TABLE audit_seals (
	tenant TEXT NOT NULL, 
	sequence BIGINT NOT NULL, 
	seal TEXT NOT NULL, 
	PRIMARY KEY (tenant)
);
CREATE TABLE chat_settings (
	tenant TEXT NOT NULL, 
	chat_id TEXT NOT NULL, 
	title TEXT DEFAULT '' NOT NULL, 
	labels TEXT DEFAULT '{}' NOT NULL, 
	reset_time DOUBLE, 
	PRIMARY KEY (tenant, chat_id)
);
INSERT INTO "chat_settings" VALUES('default','чат/1','Отчёт','{"team": "billing"}',NULL);
CREATE TABLE chats (
	tenant TEXT NOT NULL, 
	chat_id TEXT NOT NULL, 
	storage_id TEXT NOT NULL, 
	idle_since DOUBLE, 
	staged_folder TEXT, 
	PRIMARY KEY (tenant, chat_id), 
	UNIQUE (storage_id)
);
INSERT INTO "chats" VALUES('default','чат/1','fb3ebdc91190e7d1',NULL,NULL);
INSERT INTO "chats" VALUES('default','staged','0d2851cf79d1336c',1.79869560934541463858e+09,'');
INSERT INTO "chats" VALUES('default','running','06db23ad093b307a',NULL,NULL);
INSERT INTO "chats" VALUES('default','stopped','de9e07cc9ddbeab3',NULL,NULL);
CREATE TABLE erasures (
	id TEXT NOT NULL, 
	tenant TEXT NOT NULL, 
	chat_id TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	task_ids JSON NOT NULL, 
	ticket_ids JSON NOT NULL, 
	sequence BIGINT, 
	time DOUBLE, 
	finished BOOLEAN NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "erasures" VALUES('0d18d4504070b5da','default','erased','first','[]','["504bf5304f37"]',27,1.79869560953873491287e+09,1);
CREATE TABLE installation (
	id TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "installation" VALUES('c2d70af9');
CREATE TABLE leases (
	id TEXT NOT NULL, 
	sandbox_id TEXT NOT NULL, 
	key_id TEXT NOT NULL, 
	token_hash TEXT NOT NULL, 
	scopes JSON NOT NULL, 
	ttl DOUBLE NOT NULL, 
	create_time DOUBLE NOT NULL, 
	expire_time DOUBLE NOT NULL, 
	request_id TEXT NOT NULL, 
	revoked BOOLEAN NOT NULL, path TEXT DEFAULT '' NOT NULL, requester TEXT DEFAULT '' NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(sandbox_id) REFERENCES sandboxes (id)
);
INSERT INTO "leases" VALUES('f75520fba42dcd78','02be62e3de39d0b1','e24e5ed323dd5578','1ff1d9ea8f52182a92118709b5a770caf12b14a8122dba791db1522c5d74ea83','["EXECUTE", "READ", "WRITE"]',900.0,1.79869560821020936969e+09,1.79869560908910775184e+09,'859d3545539d29fda32f21c6bc9b873a',1,'','@user:example.org');
INSERT INTO "leases" VALUES('954d47770dcca0b2','b6f53f072b88b8e4','e24e5ed323dd5578','ea2b072f7020b10a6e870751828cfb5db7b0991a3d44180add0303e136bd5bb0','["EXECUTE", "READ", "WRITE"]',900.0,1.79869560909317588804e+09,1.79869560932911086081e+09,'ba51cae2cd697e3e4d3a4db13827022d',1,'','');
INSERT INTO "leases" VALUES('9bfab54e47b05269','0fb37f6095c94295','e24e5ed323dd5578','86b3e983e3290cbd7555f0993ce2d98ac6869c153d430e532778e1ee45a480e1','["EXECUTE", "READ", "WRITE"]',900.0,1.79869560934889602659e+09,1.79869650934889602654e+09,'32e2c69ee2bdeaa19cba6f01d1bebcd1',0,'','');
INSERT INTO "leases" VALUES('71f22134f7f96ce8','b5413eb8eaf3f52f','e24e5ed323dd5578','ecab658241a2cf76d797111d835a29fed279fcbd6e3171a96ce841264153ee5d','["EXECUTE", "READ", "WRITE"]',900.0,1.7986956093961880207e+09,1.79869650939618802064e+09,'9a639551aee2e5d164ddfd960da1b284',0,'','');
CREATE TABLE sandboxes (
	position INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	tenant TEXT NOT NULL, 
	chat_id TEXT NOT NULL, 
	agent_id TEXT NOT NULL, 
	storage_id TEXT NOT NULL, 
	"plan" JSON NOT NULL, 
	state TEXT NOT NULL, 
	reason TEXT NOT NULL, 
	address TEXT NOT NULL, 
	create_time DOUBLE NOT NULL, 
	expire_time DOUBLE NOT NULL, 
	max_expire_time DOUBLE NOT NULL, 
	end_time DOUBLE, 
	memory BIGINT, 
	master_id TEXT NOT NULL, 
	signer TEXT NOT NULL, 
	grant_version BIGINT NOT NULL, 
	version BIGINT NOT NULL, labels TEXT DEFAULT '{}' NOT NULL, deadline DOUBLE, wake_seconds DOUBLE, requesters JSON DEFAULT '[]' NOT NULL, 
	PRIMARY KEY (position), 
	UNIQUE (id)
);
INSERT INTO "sandboxes" VALUES(1,'02be62e3de39d0b1','default','чат/1','helper','fb3ebdc91190e7d1','{"policy": {"profile": "default", "isolation": 1, "backend": "process", "images": [], "read_only": ["/usr/share"], "read_write": [], "copy_on_write": [], "denied": ["/workspace/.env"], "staged": false, "workspace_path": 1, "checkpoints": 1, "review": 1, "writable_root": false, "home": 1, "network": 2, "allow": ["*.example.com:443"], "upstreams": [], "unlisted": 1, "public_ports": false, "tools": ["read", "shell"], "entrypoint": {"argv": ["sleep", "3000"], "port": 0, "ready_timeout": 30.0}, "commands": 2, "rules": [{"match": "git push", "decision": 1}], "on_expiry": 1}, "workspace": "", "host_paths": {"/usr/share": "/usr/share"}}','RUNNING','','unix:///var/lib/sandward/run/c2d70af9/02be62e3de39d0b1/agent.sock',1.79869560821018362045e+09,1.79869560821018362045e+09,1.79930040821018362049e+09,NULL,NULL,'','e7c7e8cf',2,2,'{}',NULL,NULL,'["@user:example.org"]');
INSERT INTO "sandboxes" VALUES(2,'b6f53f072b88b8e4','default','staged','','0d2851cf79d1336c','{"policy": {"profile": "default", "isolation": 1, "backend": "process", "images": [], "read_only": [], "read_write": [], "copy_on_write": [], "denied": [], "staged": true, "workspace_path": 1, "checkpoints": 1, "review": 1, "writable_root": false, "home": 1, "network": 1, "allow": [], "upstreams": [], "unlisted": 1, "public_ports": false, "commands": 2, "rules": [], "on_expiry": 1}, "workspace": "", "host_paths": {}}','DELETED','its last lease was revoked','',1.79869560909316396715e+09,1.79869560909316396715e+09,1.7993004090931639671e+09,1.79869560934541463858e+09,NULL,'','e7c7e8cf',2,8,'{}',NULL,NULL,'[]');
INSERT INTO "sandboxes" VALUES(3,'0fb37f6095c94295','default','running','','06db23ad093b307a','{"policy": {"profile": "default", "isolation": 1, "backend": "process", "images": [], "read_only": [], "read_write": [], "copy_on_write": [], "denied": [], "staged": false, "workspace_path": 1, "checkpoints": 1, "review": 1, "writable_root": false, "home": 1, "network": 1, "allow": [], "upstreams": [], "unlisted": 1, "public_ports": false, "commands": 2, "rules": [], "on_expiry": 1}, "workspace": "", "host_paths": {}}','RUNNING','','unix:///var/lib/sandward/run/c2d70af9/0fb37f6095c94295/agent.sock',1.79869560934888458253e+09,1.79869650934889602654e+09,1.79930040934888458249e+09,NULL,NULL,'','e7c7e8cf',1,1,'{}',NULL,NULL,'[]');
INSERT INTO "sandboxes" VALUES(4,'b5413eb8eaf3f52f','default','stopped','','de9e07cc9ddbeab3','{"policy": {"profile": "default", "isolation": 1, "backend": "process", "images": [], "read_only": [], "read_write": [], "copy_on_write": [], "denied": [], "staged": false, "workspace_path": 1, "checkpoints": 1, "review": 1, "writable_root": false, "home": 1, "network": 1, "allow": [], "upstreams": [], "unlisted": 1, "public_ports": false, "commands": 2, "rules": [], "on_expiry": 1}, "workspace": "", "host_paths": {}}','STOPPED','','',1.7986956093961763382e+09,1.79869650939618802064e+09,1.79930040939617633816e+09,NULL,NULL,'','e7c7e8cf',1,3,'{}',NULL,NULL,'[]');
CREATE TABLE sessions (
	position INTEGER NOT NULL, 
	token_hash TEXT NOT NULL, 
	key_id TEXT NOT NULL, 
	expire_time DOUBLE NOT NULL, 
	PRIMARY KEY (position), 
	UNIQUE (token_hash)
);
CREATE TABLE spares (
	id TEXT NOT NULL, 
	storage_id TEXT NOT NULL, 
	backend TEXT NOT NULL, 
	master_id TEXT NOT NULL, 
	PRIMARY KEY (id)
);
CREATE TABLE task_counter (
	last_number BIGINT NOT NULL
, last_served JSON);
INSERT INTO "task_counter" VALUES(20,'{"a": "default"}');
CREATE TABLE task_deletions (
	tenant TEXT NOT NULL, 
	number BIGINT NOT NULL, 
	task_id TEXT NOT NULL, 
	chat_id TEXT NOT NULL, 
	time DOUBLE NOT NULL, 
	PRIMARY KEY (tenant, number)
);
CREATE TABLE task_files (
	task_id TEXT NOT NULL, 
	file_id TEXT NOT NULL, 
	part INTEGER NOT NULL, 
	data BLOB NOT NULL, 
	PRIMARY KEY (task_id, file_id, part), 
	FOREIGN KEY(task_id) REFERENCES tasks (id)
);
CREATE TABLE task_transitions (
	tenant TEXT NOT NULL, 
	number BIGINT NOT NULL, 
	task_id TEXT NOT NULL, 
	status TEXT NOT NULL, is_step BOOLEAN DEFAULT 0 NOT NULL, 
	PRIMARY KEY (tenant, number), 
	FOREIGN KEY(task_id) REFERENCES tasks (id)
);
INSERT INTO "task_transitions" VALUES('default',1,'6b35eab9b1941173836c','INIT',0);
INSERT INTO "task_transitions" VALUES('default',2,'6b35eab9b1941173836c','AGENT_A_WORKING',0);
INSERT INTO "task_transitions" VALUES('default',3,'6b35eab9ec3fff4b6d70','INIT',0);
INSERT INTO "task_transitions" VALUES('default',4,'6b35eab9ec3fff4b6d70','AGENT_A_WORKING',0);
INSERT INTO "task_transitions" VALUES('default',5,'6b35eab9b1941173836c','COMPLETED',0);
INSERT INTO "task_transitions" VALUES('default',6,'6b35eab9fd5d965ee091','INIT',0);
INSERT INTO "task_transitions" VALUES('default',7,'6b35eab9fd5d965ee091','AGENT_A_WORKING',0);
INSERT INTO "task_transitions" VALUES('default',8,'6b35eab9ec3fff4b6d70','HUMAN_WORKING',0);
INSERT INTO "task_transitions" VALUES('default',9,'6b35eab9c321054d84de','INIT',0);
INSERT INTO "task_transitions" VALUES('default',10,'6b35eab9c321054d84de','AGENT_A_WORKING',0);
INSERT INTO "task_transitions" VALUES('default',11,'6b35eab9fd5d965ee091','HUMAN_WORKING',0);
INSERT INTO "task_transitions" VALUES('default',12,'6b35eab9c16776e8be2f','INIT',0);
INSERT INTO "task_transitions" VALUES('default',13,'6b35eab9c16776e8be2f','AGENT_A_WORKING',0);
INSERT INTO "task_transitions" VALUES('default',14,'6b35eab9c321054d84de','HUMAN_WORKING',0);
INSERT INTO "task_transitions" VALUES('default',15,'6b35eab9c16776e8be2f','HUMAN_WORKING',0);
INSERT INTO "task_transitions" VALUES('default',16,'6b35eab9ec3fff4b6d70','COMPLETED',0);
INSERT INTO "task_transitions" VALUES('default',17,'6b35eab9fd5d965ee091','FAILED',0);
INSERT INTO "task_transitions" VALUES('default',18,'6b35eab9c321054d84de','CANCELLED',0);
INSERT INTO "task_transitions" VALUES('default',19,'6b35eab9c16776e8be2f','HUMAN_WORKING',0);
INSERT INTO "task_transitions" VALUES('default',20,'6b35eab9c16776e8be2f','HUMAN_WORKING',0);
CREATE TABLE tasks (
	position INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	tenant TEXT NOT NULL, 
	chat_id TEXT NOT NULL, 
	request_id TEXT, 
	state TEXT NOT NULL, 
	agent TEXT NOT NULL, 
	turn BIGINT NOT NULL, 
	due_time DOUBLE, 
	claimed BOOLEAN NOT NULL, 
	begun BOOLEAN NOT NULL, 
	fence BIGINT NOT NULL, 
	create_time DOUBLE NOT NULL, 
	end_time DOUBLE, 
	document TEXT NOT NULL, 
	PRIMARY KEY (position), 
	UNIQUE (id)
);
INSERT INTO "tasks" VALUES(1,'6b35eab9b1941173836c','default','чат/1','{''add'': [2, 3]}','COMPLETED','',1,NULL,0,0,3,1.79869560956478571891e+09,1.79869560957819581027e+09,'{"id":"6b35eab9b1941173836c","tenant":"default","input":{"add":[2,3]},"chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798695609.5647857,"update_time":1798695609.5781958,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"{''add'': [2, 3]}","request_digest":"eeefa1c8673afa65a3e282948e726f8c60d059319f40a5eaa8679843efebc2ac","trace_parent":"","human_timeout":null,"state":4,"stage":0,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798695609.569064,"end_time":1798695609.5781958,"error":"","context":{}}],"result":{"sum":5},"reason":"","claimant":"","on_behalf_of":"","requester":"","messages":[],"files":[],"hand_backs":0,"stage_time":1798695609.5647857,"progress":null,"due_time":null,"claimed":false,"fence":3,"transitions":[]}');
INSERT INTO "tasks" VALUES(2,'6b35eab9ec3fff4b6d70','default','чат/1','a','COMPLETED','',2,NULL,0,0,4,1.79869560957410311698e+09,1.79869560960882520677e+09,'{"id":"6b35eab9ec3fff4b6d70","tenant":"default","input":"a","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798695609.574103,"update_time":1798695609.6088252,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"a","request_digest":"95e464066af3b6d859b6826bfa56aade72e94b9279d744fd86df0ab98be0098e","trace_parent":"","human_timeout":null,"state":4,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798695609.5753388,"end_time":1798695609.5805683,"error":"not arithmetic","context":{"tried":["adding"]}},{"agent":"human","number":1,"start_time":1798695609.5805683,"end_time":1798695609.6088252,"error":"","context":{"operator":"first","on_behalf_of":"@operator:example.org"}}],"result":{"text":"done by hand"},"reason":"","claimant":"first","on_behalf_of":"@operator:example.org","requester":"","messages":[],"files":[],"hand_backs":0,"stage_time":1798695609.5805683,"progress":null,"due_time":null,"claimed":false,"fence":4,"transitions":[]}');
INSERT INTO "tasks" VALUES(3,'6b35eab9fd5d965ee091','default','чат/1','b','FAILED','',3,NULL,0,0,4,1.79869560958033823964e+09,1.79869560961150121687e+09,'{"id":"6b35eab9fd5d965ee091","tenant":"default","input":"b","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798695609.5803382,"update_time":1798695609.6115012,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"b","request_digest":"d90c50f71ab481a2d87beeeee5ad41f70634059f3fc60e1e11606832b5c407de","trace_parent":"","human_timeout":null,"state":5,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798695609.5819626,"end_time":1798695609.5866032,"error":"not arithmetic","context":{"tried":["adding"]}},{"agent":"human","number":1,"start_time":1798695609.5866032,"end_time":1798695609.6115012,"error":"nobody could","context":{"operator":"first"}}],"result":null,"reason":"nobody could","claimant":"first","on_behalf_of":"","requester":"","messages":[],"files":[],"hand_backs":0,"stage_time":1798695609.5866032,"progress":null,"due_time":null,"claimed":false,"fence":4,"transitions":[]}');
INSERT INTO "tasks" VALUES(4,'6b35eab9c321054d84de','default','чат/1','c','CANCELLED','',4,NULL,0,0,4,1.79869560958366632463e+09,1.79869560961395287511e+09,'{"id":"6b35eab9c321054d84de","tenant":"default","input":"c","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798695609.5836663,"update_time":1798695609.6139529,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"c","request_digest":"ee3e5ce4ace632aa47f7d6ad2af10dd0faf7e03ccd4ef4acfbd9e61b63b63283","trace_parent":"","human_timeout":null,"state":6,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798695609.5838628,"end_time":1798695609.5883124,"error":"not arithmetic","context":{"tried":["adding"]}}],"result":null,"reason":"cancelled by first: no longer wanted","claimant":"","on_behalf_of":"","requester":"","messages":[],"files":[],"hand_backs":0,"stage_time":1798695609.5883124,"progress":null,"due_time":null,"claimed":false,"fence":4,"transitions":[]}');
INSERT INTO "tasks" VALUES(5,'6b35eab9c16776e8be2f','default','чат/1','d','HUMAN_WORKING','',5,NULL,0,0,5,1.79869560958809208877e+09,NULL,'{"id":"6b35eab9c16776e8be2f","tenant":"default","input":"d","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798695609.588092,"update_time":1798695609.6178174,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"d","request_digest":"315c94427aefa22c9f327522123face45a4c6152d76e6bd7d63a7077e792a2ab","trace_parent":"","human_timeout":null,"state":3,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798695609.5897436,"end_time":1798695609.597157,"error":"not arithmetic","context":{"tried":["adding"]}}],"result":null,"reason":"","claimant":"first","on_behalf_of":"","requester":"","messages":[{"text":"any news?","create_time":1798695609.615899,"request_id":"","kind":1,"file_ids":[],"sender":"first","on_behalf_of":""}],"files":[],"hand_backs":0,"stage_time":1798695609.597157,"progress":null,"due_time":null,"claimed":false,"fence":5,"transitions":[]}');
CREATE TABLE tickets (
	position INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	tenant TEXT NOT NULL, 
	chat_id TEXT NOT NULL, 
	sandbox_id TEXT NOT NULL, 
	boot_id TEXT NOT NULL, 
	action_id TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	rule TEXT NOT NULL, 
	subject JSON NOT NULL, 
	create_time DOUBLE NOT NULL, 
	expire_time DOUBLE NOT NULL, 
	keeps_until DOUBLE NOT NULL, 
	state TEXT NOT NULL, 
	close_time DOUBLE, 
	decider TEXT NOT NULL, 
	on_behalf_of TEXT NOT NULL, 
	comment TEXT NOT NULL, 
	remembered BOOLEAN NOT NULL, 
	undelivered BOOLEAN NOT NULL, 
	revision BIGINT NOT NULL, requesters JSON DEFAULT '[]' NOT NULL, 
	PRIMARY KEY (position), 
	UNIQUE (id)
);
INSERT INTO "tickets" VALUES(1,'69953f7110df','default','чат/1','02be62e3de39d0b1','1a3cb3bc492a8096d11994383f964e54','9f7689d3aa3c','43292aa711793cdae3bf512ad0aa75944b71587c5b4c4d0e0b147b9575b48837','rm.delete-missing','{"actionId": "9f7689d3aa3c", "command": "rm -f absent", "cwd": "/workspace", "verdict": {"decision": "DECISION_ASK", "finding": {"risk": "RISK_P1", "rule": "rm.delete-missing", "reason": "deletes /workspace/absent, which isn''t there yet", "words": "rm -f absent"}, "wall": "WALL_GATE"}, "digest": "43292aa711793cdae3bf512ad0aa75944b71587c5b4c4d0e0b147b9575b48837"}',1.798695609020296812e+09,1.798699209020296812e+09,1.79869566905106735227e+09,'APPROVED',1.79869560903128027917e+09,'first','@operator:example.org','fine',1,0,7,'["@user:example.org"]');
INSERT INTO "tickets" VALUES(2,'5dc01d332f61','default','чат/1','02be62e3de39d0b1','1a3cb3bc492a8096d11994383f964e54','81eb9e14481f','0f633be3c3e6f5962a9ae42c2772eac74ab22f64a70a73979a4200b7938ca6e7','kill','{"actionId": "81eb9e14481f", "command": "kill 99999", "cwd": "/workspace", "verdict": {"decision": "DECISION_ASK", "finding": {"risk": "RISK_P1", "rule": "kill", "reason": "signals a process", "words": "kill 99999"}, "wall": "WALL_GATE"}, "digest": "0f633be3c3e6f5962a9ae42c2772eac74ab22f64a70a73979a4200b7938ca6e7"}',1.79869560905549502379e+09,1.79869920905549502375e+09,1.7986956690790688991e+09,'REJECTED',1.79869560907906889915e+09,'first','','it''s not ours',0,0,10,'["@user:example.org"]');
INSERT INTO "tickets" VALUES(3,'9973dc40b6c1','default','staged','','','','1b94c7287e72e1af375114f7ada4ff2164cde6b906c9957ca53fca50242003f7','','{"changes": {"digest": "1b94c7287e72e1af375114f7ada4ff2164cde6b906c9957ca53fca50242003f7", "added": 3, "sizeBytes": "4", "changes": [{"path": "gone", "kind": "KIND_ADDED", "newMode": 33188, "sizeBytes": "2", "diff": "@@ -0,0 +1 @@\n+2\n"}, {"path": "tree", "kind": "KIND_ADDED", "newMode": 16877}, {"path": "tree/old", "kind": "KIND_ADDED", "newMode": 33188, "sizeBytes": "2", "diff": "@@ -0,0 +1 @@\n+1\n"}], "restarts": true, "applied": true, "problem": ""}, "paths": [], "exclude": [], "include_ignored": false, "merge": false, "branch": "", "restart": "b6f53f072b88b8e4", "in_place": false}',1.79869560915235066414e+09,1.7986992091523506641e+09,1.79869926915909290315e+09,'APPROVED',1.7986956091590929032e+09,'first','','',0,0,17,'[]');
INSERT INTO "tickets" VALUES(4,'6d980e160e68','default','running','0fb37f6095c94295','30d14e935c3ffceca17f56a0cc925819','51e29df38191','9cd41c5fd27d3b5eb953786610f3b68245bceb9415502475a4fec7c7cf8168f6','rm.delete-missing','{"actionId": "51e29df38191", "command": "rm -f absent", "cwd": "/workspace", "verdict": {"decision": "DECISION_ASK", "finding": {"risk": "RISK_P1", "rule": "rm.delete-missing", "reason": "deletes /workspace/absent, which isn''t there yet", "words": "rm -f absent"}, "wall": "WALL_GATE"}, "digest": "9cd41c5fd27d3b5eb953786610f3b68245bceb9415502475a4fec7c7cf8168f6"}',1.7986956093908166885e+09,1.7986992093908166885e+09,1.79869926939081668858e+09,'PENDING',NULL,'','','',0,0,21,'[]');
INSERT INTO "tickets" VALUES(5,'504bf5304f37','default','erased','2ee5a4ca36dd7443','c08425c1910fd2db9de665f2be818202','5e48a5d202ae','','','{}',1.7986956094935457706e+09,1.79869920949354577068e+09,1.79869566949987387659e+09,'REJECTED',1.7986956094998738766e+09,'first','','',0,0,24,'[]');
CREATE UNIQUE INDEX one_active_key_for_a_name ON api_keys (tenant, name) WHERE revoke_time IS NULL;
CREATE INDEX ix_chats_staged_folder ON chats (staged_folder);
CREATE INDEX ix_chats_idle_since ON chats (idle_since);
CREATE UNIQUE INDEX one_live_sandbox_for_a_chat ON sandboxes (tenant, chat_id) WHERE end_time IS NULL;
CREATE INDEX sandboxes_by_age ON sandboxes (tenant, create_time);
CREATE INDEX sandboxes_by_chat ON sandboxes (tenant, chat_id, position);
CREATE INDEX sandboxes_by_expiry ON sandboxes (end_time, expire_time);
CREATE INDEX leases_by_key ON leases (key_id, expire_time);
CREATE INDEX ix_leases_sandbox_id ON leases (sandbox_id);
CREATE INDEX tickets_by_revision ON tickets (tenant, revision);
CREATE INDEX ix_tickets_sandbox_id ON tickets (sandbox_id);
CREATE INDEX ix_tickets_undelivered ON tickets (undelivered);
CREATE INDEX tickets_by_expiry ON tickets (state, expire_time);
CREATE INDEX audit_records_by_chat ON audit_records (tenant, chat_id, sequence);
CREATE INDEX ix_tasks_end_time ON tasks (end_time);
CREATE INDEX tasks_by_chat_and_state ON tasks (tenant, chat_id, state, position);
CREATE UNIQUE INDEX one_task_for_a_request ON tasks (tenant, request_id);
CREATE INDEX tasks_by_state ON tasks (tenant, state, position);
CREATE INDEX ix_task_transitions_task_id ON task_transitions (task_id);
CREATE INDEX tasks_by_due_time ON tasks (due_time, agent, tenant);
CREATE INDEX artifacts_by_request ON artifacts (tenant, request_id);
CREATE INDEX ix_artifacts_sha256 ON artifacts (sha256);
CREATE INDEX artifacts_by_chat ON artifacts (tenant, chat_id, position);
CREATE INDEX erasures_by_chat ON erasures (finished, tenant, chat_id);
CREATE INDEX erasures_by_sequence ON erasures (tenant, sequence);
CREATE INDEX ix_sessions_key_id ON sessions (key_id);
CREATE INDEX tasks_by_turn ON tasks (agent, tenant, turn, position) WHERE agent <> '';
CREATE INDEX tasks_by_claim ON tasks (agent, claimed, due_time) WHERE agent <> '';
CREATE INDEX tasks_by_begun ON tasks (agent, begun, tenant) WHERE agent <> '';
CREATE INDEX tasks_by_chat ON tasks (tenant, chat_id, agent, turn) WHERE agent <> '';
COMMIT;

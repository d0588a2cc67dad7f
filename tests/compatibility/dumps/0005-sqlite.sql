BEGIN TRANSACTION;
CREATE TABLE agent_cursors (
	sandbox_id TEXT NOT NULL, 
	boot_id TEXT NOT NULL, 
	sequence BIGINT NOT NULL, 
	PRIMARY KEY (sandbox_id)
);
INSERT INTO "agent_cursors" VALUES('38420e021e0bbcc2','e2f40b4017b402cd93b50107dd9eda50',9);
INSERT INTO "agent_cursors" VALUES('611fe8cf5cbba32f','8ada23645e165eedeecfad2383550f16',2);
INSERT INTO "agent_cursors" VALUES('3a12f6b0b4a16d58','72413adfa81ac2dbedcfb9232bfbfe5a',1);
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0005');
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
INSERT INTO "api_keys" VALUES(1,'4353fa3c2c408383','first','default','["ADMIN", "OPERATOR", "SERVICE"]','08c06cbd4bd28c927814c2c5ae21c0517584a5aa0274fd27faa1236d5794e4b0',1.79857994890914940841e+09,NULL,1);
INSERT INTO "api_keys" VALUES(2,'f5854226d30e17bd','retired','default','["SERVICE"]','44c52b4be28e4a44864f7fa8531ace14559ac4ce90c81f1ce4ab44f8ed0694b3',1.79857994894064402583e+09,1.79857994894398427005e+09,0);
INSERT INTO "api_keys" VALUES(3,'5af7784202f6f895','desk','default','["OPERATOR"]','7c4b90b822e3be3e5c466e1239d9c71e470634df7f07f628e4d0acd9543881b6',1.79857994894827055926e+09,NULL,0);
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
	hash TEXT NOT NULL, 
	PRIMARY KEY (tenant, sequence)
);
INSERT INTO "audit_records" VALUES('default',1,1798579949.74634,'verdict','чат/1','38420e021e0bbcc2','9de9d016ddd0','{"action": "entrypoint", "command": "sleep 3000", "decision": "allow", "class": "P2", "rule": "entrypoint", "words": "sleep 3000"}','da04fd7dce865cc3a30d47652dc3044d08b6cedb0a6c72b20d8dd37f2aab38f9');
INSERT INTO "audit_records" VALUES('default',2,1.79857994975759100911e+09,'verdict','чат/1','38420e021e0bbcc2','f6bc90973950','{"action": "command", "command": "echo kept > notes; echo mine > ~/profile", "lease": "31d3500c5ba71a4a", "decision": "allow", "class": "P2", "rule": "redirect.create", "words": "echo kept > notes"}','85e877c290587f79de1cb5394a551c821fa2bd01710c6d99168404782449a6a5');
INSERT INTO "audit_records" VALUES('default',3,1798579949.76158,'outcome','чат/1','38420e021e0bbcc2','f6bc90973950','{"outcome": "exited", "exit_code": "0"}','ec5e050670e367b428decbaa910837d85a6a79ce172fae3a8b0d82e4a723cb52');
INSERT INTO "audit_records" VALUES('default',4,1.79857994985011100772e+09,'verdict','чат/1','38420e021e0bbcc2','9dadb52702a2','{"action": "command", "command": "git push", "lease": "31d3500c5ba71a4a", "decision": "deny", "class": "P2", "rule": "policy: git push", "words": "git push"}','789fa62987ce7d5c735c86b7c3e5aff718d0cc23639ddaf61760b268afdf3dd3');
INSERT INTO "audit_records" VALUES('default',5,1.7985799498501639366e+09,'outcome','чат/1','38420e021e0bbcc2','9dadb52702a2','{"outcome": "refused", "exit_code": "126", "message": "denied: the policy says to deny `git push`"}','d262250b8037a4c1a4c609b95908d2d65801c90799335c5e2fc8fa1943a74f49');
INSERT INTO "audit_records" VALUES('default',6,1.79857994985282111169e+09,'verdict','чат/1','38420e021e0bbcc2','8869f8624621','{"action": "command", "command": "rm -f absent", "lease": "31d3500c5ba71a4a", "decision": "ask", "class": "P1", "rule": "rm.delete-missing", "words": "rm -f absent", "ticket": "b04a1dd97cff"}','a79982f8b9f1bb7a8d352cac5682d48947511dae0f0a041f51547b3cce5d33c7');
INSERT INTO "audit_records" VALUES('default',7,1.79857994986733794214e+09,'decision','чат/1','38420e021e0bbcc2','8869f8624621','{"ticket": "b04a1dd97cff", "decision": "approved", "decider": "first", "comment": "fine", "digest": "9d464148db68b6fb472cc991953787281a284fc40316ba4cd325e05c347198e7", "remembered_rule": "rm.delete-missing", "on_behalf_of": "@operator:example.org"}','cb1f1e35c2bbc5d6f3d9ffdad64c1dd28649999118e7be0ab3a3d2e8e85f7e16');
INSERT INTO "audit_records" VALUES('default',8,1.79857994988909888271e+09,'outcome','чат/1','38420e021e0bbcc2','8869f8624621','{"outcome": "exited", "exit_code": "0", "ticket": "b04a1dd97cff"}','a8d4be3d274223a707aafe0898afdafb600b7b2eaf60db052741011ce1e0ae0d');
INSERT INTO "audit_records" VALUES('default',9,1.79857994989174389843e+09,'verdict','чат/1','38420e021e0bbcc2','32332dc76e07','{"action": "command", "command": "kill 99999", "lease": "31d3500c5ba71a4a", "decision": "ask", "class": "P1", "rule": "kill", "words": "kill 99999", "ticket": "098699fffb20"}','2e74877b07e9d418263148e404ecb76b13b56df33b8550dd33ab166374869b79');
INSERT INTO "audit_records" VALUES('default',10,1.79857994992306208605e+09,'decision','чат/1','38420e021e0bbcc2','32332dc76e07','{"ticket": "098699fffb20", "decision": "rejected", "decider": "first", "comment": "it''s not ours", "digest": "51e45d683c665bc3dfd3ca7559e49fbd6e7e9c950a9457e54314c6d713a44c49"}','4a7727cce77aca05d1203350fa6dee76e1fb9309b6d1234d08b888015eb7ce3a');
INSERT INTO "audit_records" VALUES('default',11,1.79857994992702507975e+09,'outcome','чат/1','38420e021e0bbcc2','32332dc76e07','{"outcome": "refused", "exit_code": "126", "message": "rejected by first: it''s not ours", "ticket": "098699fffb20"}','59ddced442f6bc025c11514a5ff77bb4d61df2a0d50b6305fcb16dc79225bc31');
INSERT INTO "audit_records" VALUES('default',12,1.7985799500407040119e+09,'changes','staged','','','{"outcome": "proposed", "key": "first", "ticket": "d0e33ed736d3"}','5dcefc17603ea3aa485e7d827e2682d843c011e064582b3b636595ac7e3374b8');
INSERT INTO "audit_records" VALUES('default',13,1.79857995004602289196e+09,'decision','staged','','','{"ticket": "d0e33ed736d3", "decision": "approved", "decider": "first", "digest": "7a9e0945b6e7891426d53626dc9d37f59278dacd8b3f5629f3dd48eb6f7cca33"}','29e1cb952f1939ad28a8e238b6c1da668197fb6dac024250fbcce4de0f3f87ee');
INSERT INTO "audit_records" VALUES('default',14,1.79857995002023506167e+09,'verdict','staged','611fe8cf5cbba32f','39c96a94ddca','{"action": "command", "command": "mkdir tree; echo 1 > tree/old; echo 2 > gone", "lease": "37e6276c928e4dfa", "decision": "allow", "class": "P2", "rule": "mkdir.create", "words": "mkdir tree"}','5ea4575cae1f4a6f2db4c8bc994c85aab57e7e2ec437dba1f48108ee51333249');
INSERT INTO "audit_records" VALUES('default',15,1.79857995002687096595e+09,'outcome','staged','611fe8cf5cbba32f','39c96a94ddca','{"outcome": "exited", "exit_code": "0"}','7441fce281a2efb11620d59a7aa2886230d9a93af9e182b931b6dc5621c82ee7');
INSERT INTO "audit_records" VALUES('default',16,1.79857995010808801653e+09,'stop','staged','611fe8cf5cbba32f','','{"reason": "it was stopped"}','fce41f2dad0768a4af4646fd62cb777df1d763c26fb195c144a0a1dae689f1d3');
INSERT INTO "audit_records" VALUES('default',17,1.79857995019781398771e+09,'changes','staged','','','{"outcome": "applied", "ticket": "d0e33ed736d3"}','f9bf0a03fa2f0d1ae457eb9332e93bd0d0f574ae24e3e5eb413ecf4344fa4e6f');
INSERT INTO "audit_records" VALUES('default',18,1.79857995020744109151e+09,'verdict','staged','611fe8cf5cbba32f','f31303e42779','{"action": "command", "command": "echo 3 > new; ln -s new link; rm gone", "lease": "37e6276c928e4dfa", "decision": "allow", "class": "P2", "rule": "redirect.create", "words": "echo 3 > new"}','f8df23c608f8fe9c9bbf369dddce71b0e5aa41afbfa745a95cf979cbd77b0ade');
INSERT INTO "audit_records" VALUES('default',19,1.79857995021275711066e+09,'outcome','staged','611fe8cf5cbba32f','f31303e42779','{"outcome": "exited", "exit_code": "0"}','71e4d756ea82a54dbb93f370b279ec54794066444c0d6af189d81d77612c9f97');
INSERT INTO "audit_records" VALUES('default',20,1.79857995023199200633e+09,'stop','staged','611fe8cf5cbba32f','','{"reason": "its last lease was revoked"}','1e64abc00bb316ab2078cf7bf6eb03a94d3ded19baaa0d134812c5183cf341b2');
INSERT INTO "audit_records" VALUES('default',21,1.79857995028557300564e+09,'verdict','running','3a12f6b0b4a16d58','12bcb43ab48a','{"action": "command", "command": "rm -f absent", "lease": "de1ef75d97cccb5b", "decision": "ask", "class": "P1", "rule": "rm.delete-missing", "words": "rm -f absent", "ticket": "80e15f3edd88"}','7b730d1ef5a7e0e1f0265e1a8aeff4b74d328e25d3e39a3a4de869e12d0cb01d');
INSERT INTO "audit_records" VALUES('default',22,1.79857995035204601286e+09,'stop','stopped','bc22284e9812add0','','{"reason": "it was stopped"}','1bb8ef7e7db18db460bc6ce5a3514013adf9ca9598e16ef385f26d3112c82d03');
CREATE TABLE chats (
	tenant TEXT NOT NULL, 
	chat_id TEXT NOT NULL, 
	storage_id TEXT NOT NULL, 
	idle_since DOUBLE, 
	staged_folder TEXT, 
	PRIMARY KEY (tenant, chat_id), 
	UNIQUE (storage_id)
);
INSERT INTO "chats" VALUES('default','чат/1','c7bc0769edaf7b78',NULL,NULL);
INSERT INTO "chats" VALUES('default','staged','93b6553b2abf568d',1.7985799502342345714e+09,'');
INSERT INTO "chats" VALUES('default','running','1a69d6cd2cd66a7d',NULL,NULL);
INSERT INTO "chats" VALUES('default','stopped','39a44227febd119c',NULL,NULL);
CREATE TABLE installation (
	id TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "installation" VALUES('a5f24c49');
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
	revoked BOOLEAN NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(sandbox_id) REFERENCES sandboxes (id)
);
INSERT INTO "leases" VALUES('31d3500c5ba71a4a','38420e021e0bbcc2','4353fa3c2c408383','9f217954f9acd315a4662c2cd113288808d9ba93fd1430a737e27d0923f65701','["EXECUTE", "READ", "WRITE"]',900.0,1.79857994895772242542e+09,1.79857994993796110154e+09,'ac1165bc15801974941ebd6a472e18a9',1);
INSERT INTO "leases" VALUES('37e6276c928e4dfa','611fe8cf5cbba32f','4353fa3c2c408383','4d93845134abde788e66a3b1c195b83f7f5f2e8c80da55f1df045792c1c71b40','["EXECUTE", "READ", "WRITE"]',900.0,1.79857994994364690779e+09,1.79857995021527075768e+09,'110b1701c7ff4ab2d9db1002c67511de',1);
INSERT INTO "leases" VALUES('de1ef75d97cccb5b','3a12f6b0b4a16d58','4353fa3c2c408383','dbb27395133ed6f4b7233de46394598d5b4970ba320ff0dd21525560ffe05015','["EXECUTE", "READ", "WRITE"]',900.0,1.79857995023819279677e+09,1.79858085023819279672e+09,'ac599fcc1c3ecf8f255968eaf9639381',0);
INSERT INTO "leases" VALUES('b057130b76cc448f','bc22284e9812add0','4353fa3c2c408383','3134a54e43a9f5cbd318a1d565eccbc429c7a631a6dd5d135ee12a15bf45a8a6','["EXECUTE", "READ", "WRITE"]',900.0,1.79857995029303073877e+09,1.79858085029303073885e+09,'97dd326104bcf8308cf63d8ebc2bb86b',0);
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
	version BIGINT NOT NULL, 
	PRIMARY KEY (position), 
	UNIQUE (id)
);
INSERT INTO "sandboxes" VALUES(1,'38420e021e0bbcc2','default','чат/1','helper','c7bc0769edaf7b78','{"policy": {"profile": "default", "isolation": 1, "backend": "process", "read_only": ["/usr/share"], "read_write": [], "copy_on_write": [], "denied": ["/workspace/.env"], "staged": false, "workspace_path": 1, "checkpoints": 1, "network": 2, "allow": ["*.example.com:443"], "upstreams": [], "tools": ["read", "shell"], "entrypoint": {"argv": ["sleep", "3000"], "port": 0, "ready_timeout": 30.0}, "commands": 2, "rules": [{"match": "git push", "decision": 1}], "on_expiry": 1}, "workspace": "", "host_paths": {"/usr/share": "/usr/share"}}','RUNNING','','unix:///var/lib/sandward/run/a5f24c49/38420e021e0bbcc2/agent.sock',1.79857994895770263669e+09,1.79857994895770263669e+09,1.79918474895770263673e+09,NULL,NULL,'','e7c7e8cf',2,2);
INSERT INTO "sandboxes" VALUES(2,'611fe8cf5cbba32f','default','staged','','93b6553b2abf568d','{"policy": {"profile": "default", "isolation": 1, "backend": "process", "read_only": [], "read_write": [], "copy_on_write": [], "denied": [], "staged": true, "workspace_path": 1, "checkpoints": 1, "network": 1, "allow": [], "upstreams": [], "commands": 2, "rules": [], "on_expiry": 1}, "workspace": "", "host_paths": {}}','DELETED','its last lease was revoked','',1.79857994994363474842e+09,1.79857994994363474842e+09,1.79918474994363474851e+09,1.7985799502342345714e+09,NULL,'','e7c7e8cf',2,8);
INSERT INTO "sandboxes" VALUES(3,'3a12f6b0b4a16d58','default','running','','1a69d6cd2cd66a7d','{"policy": {"profile": "default", "isolation": 1, "backend": "process", "read_only": [], "read_write": [], "copy_on_write": [], "denied": [], "staged": false, "workspace_path": 1, "checkpoints": 1, "network": 1, "allow": [], "upstreams": [], "commands": 2, "rules": [], "on_expiry": 1}, "workspace": "", "host_paths": {}}','RUNNING','','unix:///var/lib/sandward/run/a5f24c49/3a12f6b0b4a16d58/agent.sock',1.79857995023818087575e+09,1.79858085023819279672e+09,1.7991847502381808758e+09,NULL,NULL,'','e7c7e8cf',1,1);
INSERT INTO "sandboxes" VALUES(4,'bc22284e9812add0','default','stopped','','39a44227febd119c','{"policy": {"profile": "default", "isolation": 1, "backend": "process", "read_only": [], "read_write": [], "copy_on_write": [], "denied": [], "staged": false, "workspace_path": 1, "checkpoints": 1, "network": 1, "allow": [], "upstreams": [], "commands": 2, "rules": [], "on_expiry": 1}, "workspace": "", "host_paths": {}}','STOPPED','','',1.79857995029301905628e+09,1.79858085029303073885e+09,1.79918475029301905632e+09,NULL,NULL,'','e7c7e8cf',1,3);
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
CREATE TABLE task_transitions (
	tenant TEXT NOT NULL, 
	number BIGINT NOT NULL, 
	task_id TEXT NOT NULL, 
	status TEXT NOT NULL, 
	PRIMARY KEY (tenant, number), 
	FOREIGN KEY(task_id) REFERENCES tasks (id)
);
INSERT INTO "task_transitions" VALUES('default',1,'6b3426eeeedc23f27850','INIT');
INSERT INTO "task_transitions" VALUES('default',2,'6b3426eeeedc23f27850','AGENT_A_WORKING');
INSERT INTO "task_transitions" VALUES('default',3,'6b3426eeca27a2fac2aa','INIT');
INSERT INTO "task_transitions" VALUES('default',4,'6b3426eeca27a2fac2aa','AGENT_A_WORKING');
INSERT INTO "task_transitions" VALUES('default',5,'6b3426eeeedc23f27850','COMPLETED');
INSERT INTO "task_transitions" VALUES('default',6,'6b3426eeca27a2fac2aa','HUMAN_WORKING');
INSERT INTO "task_transitions" VALUES('default',7,'6b3426eedfaf335945a8','INIT');
INSERT INTO "task_transitions" VALUES('default',8,'6b3426eedfaf335945a8','AGENT_A_WORKING');
INSERT INTO "task_transitions" VALUES('default',9,'6b3426ee73d12cc35c66','INIT');
INSERT INTO "task_transitions" VALUES('default',10,'6b3426ee73d12cc35c66','AGENT_A_WORKING');
INSERT INTO "task_transitions" VALUES('default',11,'6b3426eedfaf335945a8','HUMAN_WORKING');
INSERT INTO "task_transitions" VALUES('default',12,'6b3426eec5a22bcc7485','INIT');
INSERT INTO "task_transitions" VALUES('default',13,'6b3426eec5a22bcc7485','AGENT_A_WORKING');
INSERT INTO "task_transitions" VALUES('default',14,'6b3426ee73d12cc35c66','HUMAN_WORKING');
INSERT INTO "task_transitions" VALUES('default',15,'6b3426eec5a22bcc7485','HUMAN_WORKING');
INSERT INTO "task_transitions" VALUES('default',16,'6b3426eeca27a2fac2aa','COMPLETED');
INSERT INTO "task_transitions" VALUES('default',17,'6b3426eedfaf335945a8','FAILED');
INSERT INTO "task_transitions" VALUES('default',18,'6b3426ee73d12cc35c66','CANCELLED');
INSERT INTO "task_transitions" VALUES('default',19,'6b3426eec5a22bcc7485','HUMAN_WORKING');
INSERT INTO "task_transitions" VALUES('default',20,'6b3426eec5a22bcc7485','HUMAN_WORKING');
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
INSERT INTO "tasks" VALUES(1,'6b3426eeeedc23f27850','default','чат/1','{''add'': [2, 3]}','COMPLETED','',1,NULL,0,0,3,1.79857995035785794262e+09,1.79857995037530779842e+09,'{"id":"6b3426eeeedc23f27850","tenant":"default","input":{"add":[2,3]},"chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798579950.357858,"update_time":1798579950.3753078,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"{''add'': [2, 3]}","request_digest":"eeefa1c8673afa65a3e282948e726f8c60d059319f40a5eaa8679843efebc2ac","trace_parent":"","human_timeout":null,"state":4,"stage":0,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798579950.3626153,"end_time":1798579950.3753078,"error":"","context":{}}],"result":{"sum":5},"reason":"","claimant":"","on_behalf_of":"","follow_ups":[],"progress":null,"due_time":null,"claimed":false,"fence":3,"transitions":[]}');
INSERT INTO "tasks" VALUES(2,'6b3426eeca27a2fac2aa','default','чат/1','a','COMPLETED','',2,NULL,0,0,4,1.79857995036988973615e+09,1.79857995041433525087e+09,'{"id":"6b3426eeca27a2fac2aa","tenant":"default","input":"a","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798579950.3698897,"update_time":1798579950.4143353,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"a","request_digest":"95e464066af3b6d859b6826bfa56aade72e94b9279d744fd86df0ab98be0098e","trace_parent":"","human_timeout":null,"state":4,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798579950.370569,"end_time":1798579950.3783395,"error":"not arithmetic","context":{"tried":["adding"]}},{"agent":"human","number":1,"start_time":1798579950.3783395,"end_time":1798579950.4143353,"error":"","context":{"operator":"first","on_behalf_of":"@operator:example.org"}}],"result":{"text":"done by hand"},"reason":"","claimant":"first","on_behalf_of":"@operator:example.org","follow_ups":[],"progress":null,"due_time":null,"claimed":false,"fence":4,"transitions":[]}');
INSERT INTO "tasks" VALUES(3,'6b3426eedfaf335945a8','default','чат/1','b','FAILED','',1,NULL,0,0,4,1.7985799503787755966e+09,1.79857995041752839089e+09,'{"id":"6b3426eedfaf335945a8","tenant":"default","input":"b","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798579950.3787756,"update_time":1798579950.4175284,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"b","request_digest":"d90c50f71ab481a2d87beeeee5ad41f70634059f3fc60e1e11606832b5c407de","trace_parent":"","human_timeout":null,"state":5,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798579950.3794935,"end_time":1798579950.3846443,"error":"not arithmetic","context":{"tried":["adding"]}},{"agent":"human","number":1,"start_time":1798579950.3846443,"end_time":1798579950.4175284,"error":"nobody could","context":{"operator":"first"}}],"result":null,"reason":"nobody could","claimant":"first","on_behalf_of":"","follow_ups":[],"progress":null,"due_time":null,"claimed":false,"fence":4,"transitions":[]}');
INSERT INTO "tasks" VALUES(4,'6b3426ee73d12cc35c66','default','чат/1','c','CANCELLED','',2,NULL,0,0,4,1.79857995038414216048e+09,1.79857995042067146307e+09,'{"id":"6b3426ee73d12cc35c66","tenant":"default","input":"c","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798579950.3841422,"update_time":1798579950.4206715,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"c","request_digest":"ee3e5ce4ace632aa47f7d6ad2af10dd0faf7e03ccd4ef4acfbd9e61b63b63283","trace_parent":"","human_timeout":null,"state":6,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798579950.386805,"end_time":1798579950.394142,"error":"not arithmetic","context":{"tried":["adding"]}}],"result":null,"reason":"cancelled by first: no longer wanted","claimant":"","on_behalf_of":"","follow_ups":[],"progress":null,"due_time":null,"claimed":false,"fence":4,"transitions":[]}');
INSERT INTO "tasks" VALUES(5,'6b3426eec5a22bcc7485','default','чат/1','d','HUMAN_WORKING','',3,NULL,0,0,5,1.79857995038947224611e+09,NULL,'{"id":"6b3426eec5a22bcc7485","tenant":"default","input":"d","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798579950.3894722,"update_time":1798579950.4263084,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"d","request_digest":"315c94427aefa22c9f327522123face45a4c6152d76e6bd7d63a7077e792a2ab","trace_parent":"","human_timeout":null,"state":3,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798579950.3898642,"end_time":1798579950.3959818,"error":"not arithmetic","context":{"tried":["adding"]}}],"result":null,"reason":"","claimant":"first","on_behalf_of":"","follow_ups":[{"text":"any news?","create_time":1798579950.423619,"request_id":""}],"progress":null,"due_time":null,"claimed":false,"fence":5,"transitions":[]}');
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
	revision BIGINT NOT NULL, 
	PRIMARY KEY (position), 
	UNIQUE (id)
);
INSERT INTO "tickets" VALUES(1,'b04a1dd97cff','default','чат/1','38420e021e0bbcc2','e2f40b4017b402cd93b50107dd9eda50','8869f8624621','9d464148db68b6fb472cc991953787281a284fc40316ba4cd325e05c347198e7','rm.delete-missing','{"actionId": "8869f8624621", "command": "rm -f absent", "cwd": "/workspace", "verdict": {"decision": "DECISION_ASK", "finding": {"risk": "RISK_P1", "rule": "rm.delete-missing", "reason": "deletes /workspace/absent, which isn''t there yet", "words": "rm -f absent"}}, "digest": "9d464148db68b6fb472cc991953787281a284fc40316ba4cd325e05c347198e7"}',1.79857994985691618913e+09,1.79858354985691618922e+09,1.79858000989022231096e+09,'APPROVED',1.79857994986733746526e+09,'first','@operator:example.org','fine',1,0,7);
INSERT INTO "tickets" VALUES(2,'098699fffb20','default','чат/1','38420e021e0bbcc2','e2f40b4017b402cd93b50107dd9eda50','32332dc76e07','51e45d683c665bc3dfd3ca7559e49fbd6e7e9c950a9457e54314c6d713a44c49','kill','{"actionId": "32332dc76e07", "command": "kill 99999", "cwd": "/workspace", "verdict": {"decision": "DECISION_ASK", "finding": {"risk": "RISK_P1", "rule": "kill", "reason": "signals a process", "words": "kill 99999"}}, "digest": "51e45d683c665bc3dfd3ca7559e49fbd6e7e9c950a9457e54314c6d713a44c49"}',1.79857994989468336103e+09,1.79858354989468336108e+09,1.79858000992306184774e+09,'REJECTED',1.79857994992306184766e+09,'first','','it''s not ours',0,0,10);
INSERT INTO "tickets" VALUES(3,'d0e33ed736d3','default','staged','','','','7a9e0945b6e7891426d53626dc9d37f59278dacd8b3f5629f3dd48eb6f7cca33','','{"changes": {"digest": "7a9e0945b6e7891426d53626dc9d37f59278dacd8b3f5629f3dd48eb6f7cca33", "added": 3, "sizeBytes": "4", "changes": [{"path": "gone", "kind": "KIND_ADDED", "newMode": 33188, "sizeBytes": "2", "diff": "@@ -0,0 +1 @@\n+2\n"}, {"path": "tree", "kind": "KIND_ADDED", "newMode": 16877}, {"path": "tree/old", "kind": "KIND_ADDED", "newMode": 33188, "sizeBytes": "2", "diff": "@@ -0,0 +1 @@\n+1\n"}], "applied": true, "problem": ""}, "paths": [], "restart": "611fe8cf5cbba32f"}',1.7985799500385656357e+09,1.79858355003856563566e+09,1.79858361004602336887e+09,'APPROVED',1.79857995004602336883e+09,'first','','',0,0,17);
INSERT INTO "tickets" VALUES(4,'80e15f3edd88','default','running','3a12f6b0b4a16d58','72413adfa81ac2dbedcfb9232bfbfe5a','12bcb43ab48a','9354985d8b4e26eb217f3bded95421651ce7ce401a467d0f3d03356668ca21b7','rm.delete-missing','{"actionId": "12bcb43ab48a", "command": "rm -f absent", "cwd": "/workspace", "verdict": {"decision": "DECISION_ASK", "finding": {"risk": "RISK_P1", "rule": "rm.delete-missing", "reason": "deletes /workspace/absent, which isn''t there yet", "words": "rm -f absent"}}, "digest": "9354985d8b4e26eb217f3bded95421651ce7ce401a467d0f3d03356668ca21b7"}',1.79857995028719401357e+09,1.79858355028719401353e+09,1.79858361028719401361e+09,'PENDING',NULL,'','','',0,0,21);
CREATE UNIQUE INDEX one_active_key_for_a_name ON api_keys (tenant, name) WHERE revoke_time IS NULL;
CREATE INDEX ix_chats_idle_since ON chats (idle_since);
CREATE INDEX ix_chats_staged_folder ON chats (staged_folder);
CREATE UNIQUE INDEX one_live_sandbox_for_a_chat ON sandboxes (tenant, chat_id) WHERE end_time IS NULL;
CREATE INDEX sandboxes_by_age ON sandboxes (tenant, create_time);
CREATE INDEX sandboxes_by_chat ON sandboxes (tenant, chat_id, position);
CREATE INDEX sandboxes_by_expiry ON sandboxes (end_time, expire_time);
CREATE INDEX leases_by_key ON leases (key_id, expire_time);
CREATE INDEX ix_leases_sandbox_id ON leases (sandbox_id);
CREATE INDEX ix_tickets_sandbox_id ON tickets (sandbox_id);
CREATE INDEX tickets_by_expiry ON tickets (state, expire_time);
CREATE INDEX ix_tickets_undelivered ON tickets (undelivered);
CREATE INDEX tickets_by_revision ON tickets (tenant, revision);
CREATE INDEX audit_records_by_chat ON audit_records (tenant, chat_id, sequence);
CREATE UNIQUE INDEX one_task_for_a_request ON tasks (tenant, request_id);
CREATE INDEX tasks_by_chat ON tasks (tenant, chat_id, agent, turn);
CREATE INDEX tasks_by_chat_and_state ON tasks (tenant, chat_id, state, position);
CREATE INDEX ix_tasks_end_time ON tasks (end_time);
CREATE INDEX tasks_by_state ON tasks (tenant, state, position);
CREATE INDEX tasks_by_claim ON tasks (agent, claimed, due_time);
CREATE INDEX ix_task_transitions_task_id ON task_transitions (task_id);
CREATE INDEX tasks_by_due_time ON tasks (due_time, agent, tenant);
CREATE INDEX tasks_by_turn ON tasks (agent, tenant, turn, position);
CREATE INDEX tasks_by_begun ON tasks (agent, begun, tenant);
CREATE INDEX ix_artifacts_sha256 ON artifacts (sha256);
CREATE INDEX artifacts_by_request ON artifacts (tenant, request_id);
CREATE INDEX artifacts_by_chat ON artifacts (tenant, chat_id, position);
COMMIT;

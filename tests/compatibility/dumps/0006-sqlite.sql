BEGIN TRANSACTION;
CREATE TABLE agent_cursors (
	sandbox_id TEXT NOT NULL, 
	boot_id TEXT NOT NULL, 
	sequence BIGINT NOT NULL, 
	PRIMARY KEY (sandbox_id)
);
INSERT INTO "agent_cursors" VALUES('6af9bbd0561c5203','cdc28cb0128ff041f959a645c04f018f',9);
INSERT INTO "agent_cursors" VALUES('aeece2a3bc91075b','53c308221210a527858d3d271d9cc8b0',2);
INSERT INTO "agent_cursors" VALUES('e677465ab111a8f3','f6efeb5aa6b38881705df01a77e14bf3',1);
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0006');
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
INSERT INTO "api_keys" VALUES(1,'6175f90e9c1e9b1d','first','default','["ADMIN", "OPERATOR", "SERVICE"]','08c06cbd4bd28c927814c2c5ae21c0517584a5aa0274fd27faa1236d5794e4b0',1.79861573287708163262e+09,NULL,1);
INSERT INTO "api_keys" VALUES(2,'a875177b2c5243ac','retired','default','["SERVICE"]','9b08253a82feed6315fc55c03c219e5b24e5583cd20ef080f1be9d4b47d08c5e',1.79861573300131845475e+09,1.79861573301619720455e+09,0);
INSERT INTO "api_keys" VALUES(3,'abb9db02377abddd','desk','default','["OPERATOR"]','92267bdef5033280107eef968a4d7776aa91dbdfda11b242fa88d8783d563f1f',1.79861573303335165983e+09,NULL,0);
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
INSERT INTO "audit_records" VALUES('default',1,1.79861573460755205149e+09,'verdict','чат/1','6af9bbd0561c5203','7643c91e4390','{"action": "entrypoint", "command": "sleep 3000", "decision": "allow", "class": "P2", "rule": "entrypoint", "words": "sleep 3000"}','04aa02968551365592a40e6833e6cb5dba7fcfb53d2fa8c60b018b29d6d692f5');
INSERT INTO "audit_records" VALUES('default',2,1.79861573462599897386e+09,'verdict','чат/1','6af9bbd0561c5203','cd9fc391327d','{"action": "command", "command": "echo kept > notes; echo mine > ~/profile", "lease": "abb84b4501554e7c", "decision": "allow", "class": "P2", "rule": "redirect.create", "words": "echo kept > notes"}','d297dc4ebc42e55d67afdc5ce7d15d778350be5ec5a7ef707311c7f023106c92');
INSERT INTO "audit_records" VALUES('default',3,1.7986157346302490234e+09,'outcome','чат/1','6af9bbd0561c5203','cd9fc391327d','{"outcome": "exited", "exit_code": "0"}','17b32ab296db32a8f690ce43a89e1906e0fd43ccc4cbd70fad106545b22d369e');
INSERT INTO "audit_records" VALUES('default',4,1.79861573475870490075e+09,'verdict','чат/1','6af9bbd0561c5203','d4e11c84b248','{"action": "command", "command": "git push", "lease": "abb84b4501554e7c", "decision": "deny", "class": "P2", "rule": "policy: git push", "words": "git push"}','d8ede5c205ff74b2ad08217997eccd337798a0b9c96ab4d8119fba02509ea3b1');
INSERT INTO "audit_records" VALUES('default',5,1798615734.75877,'outcome','чат/1','6af9bbd0561c5203','d4e11c84b248','{"outcome": "refused", "exit_code": "126", "message": "denied: it matches the policy''s rule to deny `git push`"}','9874a513a5cbc034762f848589f5eb82f114b5ba6dca18c41aeb44e3835444b9');
INSERT INTO "audit_records" VALUES('default',6,1.79861573476387405392e+09,'verdict','чат/1','6af9bbd0561c5203','96a5fa1da2e3','{"action": "command", "command": "rm -f absent", "lease": "abb84b4501554e7c", "decision": "ask", "class": "P1", "rule": "rm.delete-missing", "words": "rm -f absent", "ticket": "d491b403cfaf"}','955e999d6ff8cae8e4eb0bba50589d20af9bbdad351f6ce459705f63feb8e0e2');
INSERT INTO "audit_records" VALUES('default',7,1.7986157348258430958e+09,'decision','чат/1','6af9bbd0561c5203','96a5fa1da2e3','{"ticket": "d491b403cfaf", "decision": "approved", "decider": "first", "comment": "fine", "digest": "6bd04c8eac1fbface23d3fdb0120234873f276075c649db440712f98ddb48c67", "remembered_rule": "rm.delete-missing", "on_behalf_of": "@operator:example.org"}','e47a192960db73a854d92ea1180ea1144ec42cec4bdcb2557aa804689660ed5a');
INSERT INTO "audit_records" VALUES('default',8,1.79861573486715888977e+09,'outcome','чат/1','6af9bbd0561c5203','96a5fa1da2e3','{"outcome": "exited", "exit_code": "0", "ticket": "d491b403cfaf"}','ad2b97fefea180b5fe977c97143b7a6b22061e9eae0b4506c5a2f082eadc545c');
INSERT INTO "audit_records" VALUES('default',9,1.79861573487158393856e+09,'verdict','чат/1','6af9bbd0561c5203','878e3fd1a6f9','{"action": "command", "command": "kill 99999", "lease": "abb84b4501554e7c", "decision": "ask", "class": "P1", "rule": "kill", "words": "kill 99999", "ticket": "0ad0a4db8370"}','ffe62f9415be102bdae26c521eb5cd11db874871604a4e9296b44d2383c0640a');
INSERT INTO "audit_records" VALUES('default',10,1798615734.92558,'decision','чат/1','6af9bbd0561c5203','878e3fd1a6f9','{"ticket": "0ad0a4db8370", "decision": "rejected", "decider": "first", "comment": "it''s not ours", "digest": "fad5ee43c3c427d492be0cd1124027ae04dfc2f567330b94a369a857aecc86f1"}','13fff4d3b21cf0bcd047d3ba5be03821602d734b114f34e3ddca184b98c05811');
INSERT INTO "audit_records" VALUES('default',11,1.79861573493452191348e+09,'outcome','чат/1','6af9bbd0561c5203','878e3fd1a6f9','{"outcome": "refused", "exit_code": "126", "message": "rejected by first: it''s not ours", "ticket": "0ad0a4db8370"}','e4d6e47be18970a7f817c9b0e0a0c706a9cce97b8bda949a3be676822069dc45');
INSERT INTO "audit_records" VALUES('default',12,1.79861573523574304585e+09,'changes','staged','','','{"outcome": "proposed", "key": "first", "ticket": "9f3ef41ef948"}','0ca66ff73c26861426fa8dbc3c9892c28c220adc7500d3da017545ac82008c64');
INSERT INTO "audit_records" VALUES('default',13,1.79861573524512195591e+09,'decision','staged','','','{"ticket": "9f3ef41ef948", "decision": "approved", "decider": "first", "digest": "8317f68c26d61e943004cc1251b111f83acca8b0c8714fb6458b35abed588603"}','afc15aa9fc931ae71dd482d19f63446b368181fd1b912277058552f31d954f4d');
INSERT INTO "audit_records" VALUES('default',14,1.79861573520774602891e+09,'verdict','staged','aeece2a3bc91075b','120bb5d2630c','{"action": "command", "command": "mkdir tree; echo 1 > tree/old; echo 2 > gone", "lease": "504d6f54e19885cb", "decision": "allow", "class": "P2", "rule": "mkdir.create", "words": "mkdir tree"}','8f06e0f4c1f326b245a96947592b5341ec8bee3d784ec3135c2f43d58227c12e');
INSERT INTO "audit_records" VALUES('default',15,1.79861573522314095504e+09,'outcome','staged','aeece2a3bc91075b','120bb5d2630c','{"outcome": "exited", "exit_code": "0"}','50c70e6d321aa48973a85e037130ad9dbf87aaaf2a8ff737a2093d20062a1a31');
INSERT INTO "audit_records" VALUES('default',16,1798615735.40061,'stop','staged','aeece2a3bc91075b','','{"reason": "it was stopped"}','7fd02934c67cb5e36ec748c5e709a82ed414fcd0ebe9bbaa3f3331a37aa3397f');
INSERT INTO "audit_records" VALUES('default',17,1.79861573567220711707e+09,'changes','staged','','','{"outcome": "applied", "ticket": "9f3ef41ef948"}','a9043f56284c18e2f150f3761e1ab961a6eb23968b94dd94700d1c2725cca176');
INSERT INTO "audit_records" VALUES('default',18,1.7986157356962580681e+09,'verdict','staged','aeece2a3bc91075b','055c2e46d2a0','{"action": "command", "command": "echo 3 > new; ln -s new link; rm gone", "lease": "504d6f54e19885cb", "decision": "allow", "class": "P2", "rule": "redirect.create", "words": "echo 3 > new"}','8af9d00a31a9537108250053aa68029f5b32720a56d2d594a6808aff81547c4d');
INSERT INTO "audit_records" VALUES('default',19,1.79861573573093795771e+09,'outcome','staged','aeece2a3bc91075b','055c2e46d2a0','{"outcome": "exited", "exit_code": "0"}','bfb82635912c9ad9de2fce982f66e25446a493aecb1b68fd4df4a756c4a626fb');
INSERT INTO "audit_records" VALUES('default',20,1.79861573578450489041e+09,'stop','staged','aeece2a3bc91075b','','{"reason": "its last lease was revoked"}','b2d17a8b6b3ba70d3a6374487a90544949fe554b9f8a145cc3db3c060bb947d8');
INSERT INTO "audit_records" VALUES('default',21,1798615736.00101,'verdict','running','e677465ab111a8f3','d849688c7f0d','{"action": "command", "command": "rm -f absent", "lease": "45d3c3b470b2f3ab", "decision": "ask", "class": "P1", "rule": "rm.delete-missing", "words": "rm -f absent", "ticket": "d378011392e4"}','74b82ba6f3ff10e49b4233ddeb2dd1f16faabe25c922e5d7657abc9265847bd3');
INSERT INTO "audit_records" VALUES('default',22,1.7986157362749021053e+09,'stop','stopped','3f9238a1bfabefa6','','{"reason": "it was stopped"}','0d317637459aaa2c1fabc3afe2c3e8e0b23ecc54a057869589bedd23569445c3');
CREATE TABLE chats (
	tenant TEXT NOT NULL, 
	chat_id TEXT NOT NULL, 
	storage_id TEXT NOT NULL, 
	idle_since DOUBLE, 
	staged_folder TEXT, 
	PRIMARY KEY (tenant, chat_id), 
	UNIQUE (storage_id)
);
INSERT INTO "chats" VALUES('default','чат/1','21f3a065a2076bdd',NULL,NULL);
INSERT INTO "chats" VALUES('default','staged','d1dc553947432667',1.79861573579371595383e+09,'');
INSERT INTO "chats" VALUES('default','running','68b6cb99d81e454e',NULL,NULL);
INSERT INTO "chats" VALUES('default','stopped','9b62086099494309',NULL,NULL);
CREATE TABLE installation (
	id TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "installation" VALUES('0b861045');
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
	revoked BOOLEAN NOT NULL, path TEXT DEFAULT '' NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(sandbox_id) REFERENCES sandboxes (id)
);
INSERT INTO "leases" VALUES('abb84b4501554e7c','6af9bbd0561c5203','6175f90e9c1e9b1d','86c5bc0693341c759fbb9548da066568f95953f8b5c0260800f341fc097ef998','["EXECUTE", "READ", "WRITE"]',900.0,1.79861573308713197701e+09,1.79861573496002030377e+09,'9682fbd9c3f40975387153049f3d6468',1,'');
INSERT INTO "leases" VALUES('504d6f54e19885cb','aeece2a3bc91075b','6175f90e9c1e9b1d','623a76c5bfb6e379a57940df8b8548e9ffdcd55aed4238847e22f8fa661d6f86','["EXECUTE", "READ", "WRITE"]',900.0,1.79861573498350048065e+09,1.79861573573554491996e+09,'e2f1aecb462901623aa95e581504c93e',1,'');
INSERT INTO "leases" VALUES('45d3c3b470b2f3ab','e677465ab111a8f3','6175f90e9c1e9b1d','fcbf8aa3f6e27a2f9b5981295a9c5955b63148ca1c5a39328d44396c0b8c51aa','["EXECUTE", "READ", "WRITE"]',900.0,1.79861573580878710745e+09,1.79861663580878710744e+09,'d1cd28684545fff379b4eb4611873072',0,'');
INSERT INTO "leases" VALUES('4568eea3a83feb3c','3f9238a1bfabefa6','6175f90e9c1e9b1d','b488a7ffadcb61cb5f146918e76554204f0d0b30d601bb07fa8a2c9151574347','["EXECUTE", "READ", "WRITE"]',900.0,1.79861573603869533532e+09,1.79861663603869533544e+09,'9b61a7d6b1aece9769f4d3172f4243ee',0,'');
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
	version BIGINT NOT NULL, labels TEXT DEFAULT '{}' NOT NULL, deadline DOUBLE, wake_seconds DOUBLE, 
	PRIMARY KEY (position), 
	UNIQUE (id)
);
INSERT INTO "sandboxes" VALUES(1,'6af9bbd0561c5203','default','чат/1','helper','21f3a065a2076bdd','{"policy": {"profile": "default", "isolation": 1, "backend": "process", "images": [], "read_only": ["/usr/share"], "read_write": [], "copy_on_write": [], "denied": ["/workspace/.env"], "staged": false, "workspace_path": 1, "checkpoints": 1, "review": 1, "writable_root": false, "home": 1, "network": 2, "allow": ["*.example.com:443"], "upstreams": [], "unlisted": 1, "public_ports": false, "tools": ["read", "shell"], "entrypoint": {"argv": ["sleep", "3000"], "port": 0, "ready_timeout": 30.0}, "commands": 2, "rules": [{"match": "git push", "decision": 1}], "on_expiry": 1}, "workspace": "", "host_paths": {"/usr/share": "/usr/share"}}','RUNNING','','unix:///var/lib/sandward/run/0b861045/6af9bbd0561c5203/agent.sock',1.79861573308707427981e+09,1.79861573308707427981e+09,1.79922053308707427976e+09,NULL,NULL,'','e7c7e8cf',2,2,'{}',NULL,NULL);
INSERT INTO "sandboxes" VALUES(2,'aeece2a3bc91075b','default','staged','','d1dc553947432667','{"policy": {"profile": "default", "isolation": 1, "backend": "process", "images": [], "read_only": [], "read_write": [], "copy_on_write": [], "denied": [], "staged": true, "workspace_path": 1, "checkpoints": 1, "review": 1, "writable_root": false, "home": 1, "network": 1, "allow": [], "upstreams": [], "unlisted": 1, "public_ports": false, "commands": 2, "rules": [], "on_expiry": 1}, "workspace": "", "host_paths": {}}','DELETED','its last lease was revoked','',1.79861573498347258569e+09,1.79861573498347258569e+09,1.79922053498347258564e+09,1.79861573579371595383e+09,NULL,'','e7c7e8cf',2,8,'{}',NULL,NULL);
INSERT INTO "sandboxes" VALUES(3,'e677465ab111a8f3','default','running','','68b6cb99d81e454e','{"policy": {"profile": "default", "isolation": 1, "backend": "process", "images": [], "read_only": [], "read_write": [], "copy_on_write": [], "denied": [], "staged": false, "workspace_path": 1, "checkpoints": 1, "review": 1, "writable_root": false, "home": 1, "network": 1, "allow": [], "upstreams": [], "unlisted": 1, "public_ports": false, "commands": 2, "rules": [], "on_expiry": 1}, "workspace": "", "host_paths": {}}','RUNNING','','unix:///var/lib/sandward/run/0b861045/e677465ab111a8f3/agent.sock',1.79861573580876660345e+09,1.79861663580878710744e+09,1.7992205358087666034e+09,NULL,NULL,'','e7c7e8cf',1,1,'{}',NULL,NULL);
INSERT INTO "sandboxes" VALUES(4,'3f9238a1bfabefa6','default','stopped','','9b62086099494309','{"policy": {"profile": "default", "isolation": 1, "backend": "process", "images": [], "read_only": [], "read_write": [], "copy_on_write": [], "denied": [], "staged": false, "workspace_path": 1, "checkpoints": 1, "review": 1, "writable_root": false, "home": 1, "network": 1, "allow": [], "upstreams": [], "unlisted": 1, "public_ports": false, "commands": 2, "rules": [], "on_expiry": 1}, "workspace": "", "host_paths": {}}','STOPPED','','',1.79861573603867578498e+09,1.79861663603869533544e+09,1.79922053603867578507e+09,NULL,NULL,'','e7c7e8cf',1,3,'{}',NULL,NULL);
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
INSERT INTO "task_transitions" VALUES('default',1,'6b34b2b83ec56685a5b0','INIT');
INSERT INTO "task_transitions" VALUES('default',2,'6b34b2b83ec56685a5b0','AGENT_A_WORKING');
INSERT INTO "task_transitions" VALUES('default',3,'6b34b2b8096ea70af830','INIT');
INSERT INTO "task_transitions" VALUES('default',4,'6b34b2b8096ea70af830','AGENT_A_WORKING');
INSERT INTO "task_transitions" VALUES('default',5,'6b34b2b83462f277bf45','INIT');
INSERT INTO "task_transitions" VALUES('default',6,'6b34b2b83462f277bf45','AGENT_A_WORKING');
INSERT INTO "task_transitions" VALUES('default',7,'6b34b2b83ec56685a5b0','COMPLETED');
INSERT INTO "task_transitions" VALUES('default',8,'6b34b2b8096ea70af830','HUMAN_WORKING');
INSERT INTO "task_transitions" VALUES('default',9,'6b34b2b86d873461b2db','INIT');
INSERT INTO "task_transitions" VALUES('default',10,'6b34b2b86d873461b2db','AGENT_A_WORKING');
INSERT INTO "task_transitions" VALUES('default',11,'6b34b2b83462f277bf45','HUMAN_WORKING');
INSERT INTO "task_transitions" VALUES('default',12,'6b34b2b86d873461b2db','HUMAN_WORKING');
INSERT INTO "task_transitions" VALUES('default',13,'6b34b2b8087ed421c37e','INIT');
INSERT INTO "task_transitions" VALUES('default',14,'6b34b2b8087ed421c37e','AGENT_A_WORKING');
INSERT INTO "task_transitions" VALUES('default',15,'6b34b2b8087ed421c37e','HUMAN_WORKING');
INSERT INTO "task_transitions" VALUES('default',16,'6b34b2b8096ea70af830','COMPLETED');
INSERT INTO "task_transitions" VALUES('default',17,'6b34b2b83462f277bf45','FAILED');
INSERT INTO "task_transitions" VALUES('default',18,'6b34b2b86d873461b2db','CANCELLED');
INSERT INTO "task_transitions" VALUES('default',19,'6b34b2b8087ed421c37e','HUMAN_WORKING');
INSERT INTO "task_transitions" VALUES('default',20,'6b34b2b8087ed421c37e','HUMAN_WORKING');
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
INSERT INTO "tasks" VALUES(1,'6b34b2b83ec56685a5b0','default','чат/1','{''add'': [2, 3]}','COMPLETED','',1,NULL,0,0,3,1.79861573629230880738e+09,1.7986157363562998772e+09,'{"id":"6b34b2b83ec56685a5b0","tenant":"default","input":{"add":[2,3]},"chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798615736.2923088,"update_time":1798615736.3562999,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"{''add'': [2, 3]}","request_digest":"eeefa1c8673afa65a3e282948e726f8c60d059319f40a5eaa8679843efebc2ac","trace_parent":"","human_timeout":null,"state":4,"stage":0,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798615736.3149147,"end_time":1798615736.3562999,"error":"","context":{}}],"result":{"sum":5},"reason":"","claimant":"","on_behalf_of":"","follow_ups":[],"progress":null,"due_time":null,"claimed":false,"fence":3,"transitions":[]}');
INSERT INTO "tasks" VALUES(2,'6b34b2b8096ea70af830','default','чат/1','a','COMPLETED','',2,NULL,0,0,4,1.79861573632509517666e+09,1.79861573646499752995e+09,'{"id":"6b34b2b8096ea70af830","tenant":"default","input":"a","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798615736.3250952,"update_time":1798615736.4649975,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"a","request_digest":"95e464066af3b6d859b6826bfa56aade72e94b9279d744fd86df0ab98be0098e","trace_parent":"","human_timeout":null,"state":4,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798615736.3327084,"end_time":1798615736.3573828,"error":"not arithmetic","context":{"tried":["adding"]}},{"agent":"human","number":1,"start_time":1798615736.3573828,"end_time":1798615736.4649975,"error":"","context":{"operator":"first","on_behalf_of":"@operator:example.org"}}],"result":{"text":"done by hand"},"reason":"","claimant":"first","on_behalf_of":"@operator:example.org","follow_ups":[],"progress":null,"due_time":null,"claimed":false,"fence":4,"transitions":[]}');
INSERT INTO "tasks" VALUES(3,'6b34b2b83462f277bf45','default','чат/1','b','FAILED','',3,NULL,0,0,4,1.79861573634450697904e+09,1.79861573647267627713e+09,'{"id":"6b34b2b83462f277bf45","tenant":"default","input":"b","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798615736.344507,"update_time":1798615736.4726763,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"b","request_digest":"d90c50f71ab481a2d87beeeee5ad41f70634059f3fc60e1e11606832b5c407de","trace_parent":"","human_timeout":null,"state":5,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798615736.3545732,"end_time":1798615736.3836539,"error":"not arithmetic","context":{"tried":["adding"]}},{"agent":"human","number":1,"start_time":1798615736.3836539,"end_time":1798615736.4726763,"error":"nobody could","context":{"operator":"first"}}],"result":null,"reason":"nobody could","claimant":"first","on_behalf_of":"","follow_ups":[],"progress":null,"due_time":null,"claimed":false,"fence":4,"transitions":[]}');
INSERT INTO "tasks" VALUES(4,'6b34b2b86d873461b2db','default','чат/1','c','CANCELLED','',4,NULL,0,0,4,1.79861573637150192264e+09,1.79861573648089575769e+09,'{"id":"6b34b2b86d873461b2db","tenant":"default","input":"c","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798615736.371502,"update_time":1798615736.4808958,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"c","request_digest":"ee3e5ce4ace632aa47f7d6ad2af10dd0faf7e03ccd4ef4acfbd9e61b63b63283","trace_parent":"","human_timeout":null,"state":6,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798615736.3721492,"end_time":1798615736.3926165,"error":"not arithmetic","context":{"tried":["adding"]}}],"result":null,"reason":"cancelled by first: no longer wanted","claimant":"","on_behalf_of":"","follow_ups":[],"progress":null,"due_time":null,"claimed":false,"fence":4,"transitions":[]}');
INSERT INTO "tasks" VALUES(5,'6b34b2b8087ed421c37e','default','чат/1','d','HUMAN_WORKING','',1,NULL,0,0,5,1.79861573640303683283e+09,NULL,'{"id":"6b34b2b8087ed421c37e","tenant":"default","input":"d","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798615736.4030368,"update_time":1798615736.5067441,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"d","request_digest":"315c94427aefa22c9f327522123face45a4c6152d76e6bd7d63a7077e792a2ab","trace_parent":"","human_timeout":null,"state":3,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798615736.403983,"end_time":1798615736.427573,"error":"not arithmetic","context":{"tried":["adding"]}}],"result":null,"reason":"","claimant":"first","on_behalf_of":"","follow_ups":[{"text":"any news?","create_time":1798615736.49718,"request_id":""}],"progress":null,"due_time":null,"claimed":false,"fence":5,"transitions":[]}');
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
INSERT INTO "tickets" VALUES(1,'d491b403cfaf','default','чат/1','6af9bbd0561c5203','cdc28cb0128ff041f959a645c04f018f','96a5fa1da2e3','6bd04c8eac1fbface23d3fdb0120234873f276075c649db440712f98ddb48c67','rm.delete-missing','{"actionId": "96a5fa1da2e3", "command": "rm -f absent", "cwd": "/workspace", "verdict": {"decision": "DECISION_ASK", "finding": {"risk": "RISK_P1", "rule": "rm.delete-missing", "reason": "deletes /workspace/absent, which isn''t there yet", "words": "rm -f absent"}, "wall": "WALL_GATE"}, "digest": "6bd04c8eac1fbface23d3fdb0120234873f276075c649db440712f98ddb48c67"}',1.79861573479326105123e+09,1.79861933479326105119e+09,1.79861579487293958665e+09,'APPROVED',1.7986157348258430958e+09,'first','@operator:example.org','fine',1,0,7);
INSERT INTO "tickets" VALUES(2,'0ad0a4db8370','default','чат/1','6af9bbd0561c5203','cdc28cb0128ff041f959a645c04f018f','878e3fd1a6f9','fad5ee43c3c427d492be0cd1124027ae04dfc2f567330b94a369a857aecc86f1','kill','{"actionId": "878e3fd1a6f9", "command": "kill 99999", "cwd": "/workspace", "verdict": {"decision": "DECISION_ASK", "finding": {"risk": "RISK_P1", "rule": "kill", "reason": "signals a process", "words": "kill 99999"}, "wall": "WALL_GATE"}, "digest": "fad5ee43c3c427d492be0cd1124027ae04dfc2f567330b94a369a857aecc86f1"}',1.79861573488801169398e+09,1.79861933488801169394e+09,1.79861579492557954783e+09,'REJECTED',1.79861573492557954784e+09,'first','','it''s not ours',0,0,10);
INSERT INTO "tickets" VALUES(3,'9f3ef41ef948','default','staged','','','','8317f68c26d61e943004cc1251b111f83acca8b0c8714fb6458b35abed588603','','{"changes": {"digest": "8317f68c26d61e943004cc1251b111f83acca8b0c8714fb6458b35abed588603", "added": 3, "sizeBytes": "4", "changes": [{"path": "gone", "kind": "KIND_ADDED", "newMode": 33188, "sizeBytes": "2", "diff": "@@ -0,0 +1 @@\n+2\n"}, {"path": "tree", "kind": "KIND_ADDED", "newMode": 16877}, {"path": "tree/old", "kind": "KIND_ADDED", "newMode": 33188, "sizeBytes": "2", "diff": "@@ -0,0 +1 @@\n+1\n"}], "restarts": true, "applied": true, "problem": ""}, "paths": [], "exclude": [], "include_ignored": false, "merge": false, "branch": "", "restart": "aeece2a3bc91075b", "in_place": false}',1.7986157352336347103e+09,1.79861933523363471025e+09,1.7986193952451221943e+09,'APPROVED',1.79861573524512219435e+09,'first','','',0,0,17);
INSERT INTO "tickets" VALUES(4,'d378011392e4','default','running','e677465ab111a8f3','f6efeb5aa6b38881705df01a77e14bf3','d849688c7f0d','1f1f25207397d7f69f2a10ec3d462aa7d81b34b810d7de143c62d193edf3f965','rm.delete-missing','{"actionId": "d849688c7f0d", "command": "rm -f absent", "cwd": "/workspace", "verdict": {"decision": "DECISION_ASK", "finding": {"risk": "RISK_P1", "rule": "rm.delete-missing", "reason": "deletes /workspace/absent, which isn''t there yet", "words": "rm -f absent"}, "wall": "WALL_GATE"}, "digest": "1f1f25207397d7f69f2a10ec3d462aa7d81b34b810d7de143c62d193edf3f965"}',1798615736.01087,1798619336.01087,1798619396.01087,'PENDING',NULL,'','','',0,0,21);
CREATE UNIQUE INDEX one_active_key_for_a_name ON api_keys (tenant, name) WHERE revoke_time IS NULL;
CREATE INDEX ix_chats_idle_since ON chats (idle_since);
CREATE INDEX ix_chats_staged_folder ON chats (staged_folder);
CREATE INDEX sandboxes_by_age ON sandboxes (tenant, create_time);
CREATE UNIQUE INDEX one_live_sandbox_for_a_chat ON sandboxes (tenant, chat_id) WHERE end_time IS NULL;
CREATE INDEX sandboxes_by_expiry ON sandboxes (end_time, expire_time);
CREATE INDEX sandboxes_by_chat ON sandboxes (tenant, chat_id, position);
CREATE INDEX ix_leases_sandbox_id ON leases (sandbox_id);
CREATE INDEX leases_by_key ON leases (key_id, expire_time);
CREATE INDEX tickets_by_revision ON tickets (tenant, revision);
CREATE INDEX ix_tickets_sandbox_id ON tickets (sandbox_id);
CREATE INDEX tickets_by_expiry ON tickets (state, expire_time);
CREATE INDEX ix_tickets_undelivered ON tickets (undelivered);
CREATE INDEX audit_records_by_chat ON audit_records (tenant, chat_id, sequence);
CREATE INDEX tasks_by_state ON tasks (tenant, state, position);
CREATE INDEX ix_tasks_end_time ON tasks (end_time);
CREATE UNIQUE INDEX one_task_for_a_request ON tasks (tenant, request_id);
CREATE INDEX tasks_by_chat ON tasks (tenant, chat_id, agent, turn);
CREATE INDEX tasks_by_chat_and_state ON tasks (tenant, chat_id, state, position);
CREATE INDEX tasks_by_claim ON tasks (agent, claimed, due_time);
CREATE INDEX ix_task_transitions_task_id ON task_transitions (task_id);
CREATE INDEX tasks_by_due_time ON tasks (due_time, agent, tenant);
CREATE INDEX tasks_by_turn ON tasks (agent, tenant, turn, position);
CREATE INDEX tasks_by_begun ON tasks (agent, begun, tenant);
CREATE INDEX artifacts_by_request ON artifacts (tenant, request_id);
CREATE INDEX ix_artifacts_sha256 ON artifacts (sha256);
CREATE INDEX artifacts_by_chat ON artifacts (tenant, chat_id, position);
COMMIT;

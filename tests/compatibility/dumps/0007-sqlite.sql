BEGIN TRANSACTION;
CREATE TABLE agent_cursors (
	sandbox_id TEXT NOT NULL, 
	boot_id TEXT NOT NULL, 
	sequence BIGINT NOT NULL, 
	PRIMARY KEY (sandbox_id)
);
INSERT INTO "agent_cursors" VALUES('212afdbf1271175a','af4885a7bbbb90d687d5eb12582bad03',9);
INSERT INTO "agent_cursors" VALUES('7d221baae732e392','64447e48445a288481b5020613ba1a10',2);
INSERT INTO "agent_cursors" VALUES('fb9811f763bd1b85','0ff3bcd86fa2075d9bdb46e664d5a6f4',1);
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0007');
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
INSERT INTO "api_keys" VALUES(1,'6e73de9b056983ab','first','default','["ADMIN", "OPERATOR", "SERVICE"]','08c06cbd4bd28c927814c2c5ae21c0517584a5aa0274fd27faa1236d5794e4b0',1.7986173595024549961e+09,NULL,1);
INSERT INTO "api_keys" VALUES(2,'00b9f71012d60bb2','retired','default','["SERVICE"]','f3133a176277f6a8910afafd93c6bd52d16268628ffee839b914c5d1f66331f3',1.79861735955211424825e+09,1.79861735955590820311e+09,0);
INSERT INTO "api_keys" VALUES(3,'a16f0c0016bcaeb6','desk','default','["OPERATOR"]','4e9b7f3aaa63726af33c6b5a3e55f3ed4daae72e02db523d32f7eaf88421b429',1.79861735956344056131e+09,NULL,0);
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
INSERT INTO "audit_records" VALUES('default',1,1.79861736122207903866e+09,'verdict','чат/1','212afdbf1271175a','5c0a297401ba','{"action": "entrypoint", "command": "sleep 3000", "decision": "allow", "class": "P2", "rule": "entrypoint", "words": "sleep 3000"}','fe4119c0176a1f358a164479db7e04e13a6180ebc1a13a3486d7984b11035f9f');
INSERT INTO "audit_records" VALUES('default',2,1798617361.23551,'verdict','чат/1','212afdbf1271175a','a6bd9c33d489','{"action": "command", "command": "echo kept > notes; echo mine > ~/profile", "lease": "4e5987d2334fc7a7", "decision": "allow", "class": "P2", "rule": "redirect.create", "words": "echo kept > notes"}','2353ef4aad9d748cddd602b45531957d17b9e6a6dc4691cd9a018456e0a6df7f');
INSERT INTO "audit_records" VALUES('default',3,1.79861736123914289471e+09,'outcome','чат/1','212afdbf1271175a','a6bd9c33d489','{"outcome": "exited", "exit_code": "0"}','d869c1121dffac9a7aa58092b2f8b7234846c9ec4e336fbfcdfdc6e9e17d817d');
INSERT INTO "audit_records" VALUES('default',4,1798617361.32717,'verdict','чат/1','212afdbf1271175a','2ee60b7e49f8','{"action": "command", "command": "git push", "lease": "4e5987d2334fc7a7", "decision": "deny", "class": "P2", "rule": "policy: git push", "words": "git push"}','b8057378b16beb9a85729e09465514de1fac328ac681c82fb354161389c5686f');
INSERT INTO "audit_records" VALUES('default',5,1.79861736132723307613e+09,'outcome','чат/1','212afdbf1271175a','2ee60b7e49f8','{"outcome": "refused", "exit_code": "126", "message": "denied: it matches the policy''s rule to deny `git push`"}','d68f5ef63db009d1a8eaeab63da1cb7e6797931d0bf5c56e4e0f526c058b3d76');
INSERT INTO "audit_records" VALUES('default',6,1.79861736133114504809e+09,'verdict','чат/1','212afdbf1271175a','7c5cd2157a29','{"action": "command", "command": "rm -f absent", "lease": "4e5987d2334fc7a7", "decision": "ask", "class": "P1", "rule": "rm.delete-missing", "words": "rm -f absent", "ticket": "6b8f9021e375"}','e675b2c06cad7e5369255841518ad66831379f256b6a0b69b4844df0094af719');
INSERT INTO "audit_records" VALUES('default',7,1.79861736134868407249e+09,'decision','чат/1','212afdbf1271175a','7c5cd2157a29','{"ticket": "6b8f9021e375", "decision": "approved", "decider": "first", "comment": "fine", "digest": "6e4c2df699cb503445a2216f04b40cc22fb859b639d04a77b7ccdf2a3bfe876b", "remembered_rule": "rm.delete-missing", "on_behalf_of": "@operator:example.org"}','693380c643f2ce2381682674ff58239bf79c04ab9592adff6104446815e34234');
INSERT INTO "audit_records" VALUES('default',8,1.79861736137061095242e+09,'outcome','чат/1','212afdbf1271175a','7c5cd2157a29','{"outcome": "exited", "exit_code": "0", "ticket": "6b8f9021e375"}','baea6ed21f9e35884b400ab60526bd90eafdffc1534ee02a139159c2ba79218d');
INSERT INTO "audit_records" VALUES('default',9,1.79861736137627410887e+09,'verdict','чат/1','212afdbf1271175a','37b38bd49672','{"action": "command", "command": "kill 99999", "lease": "4e5987d2334fc7a7", "decision": "ask", "class": "P1", "rule": "kill", "words": "kill 99999", "ticket": "c939c61ea041"}','341bbccc43a7fef6fe539ad9229c93452fa2d64c418e19f6671dc84a1732913f');
INSERT INTO "audit_records" VALUES('default',10,1.79861736141133189206e+09,'decision','чат/1','212afdbf1271175a','37b38bd49672','{"ticket": "c939c61ea041", "decision": "rejected", "decider": "first", "comment": "it''s not ours", "digest": "3b185df4467391c992fa010a164baf9c7d790367dd37ac3b921304913fed8d24"}','ed25aceed44d385db284ce8d8136aa67da6c67e74e1d8260f5d419e5b13b4257');
INSERT INTO "audit_records" VALUES('default',11,1798617361.41569,'outcome','чат/1','212afdbf1271175a','37b38bd49672','{"outcome": "refused", "exit_code": "126", "message": "rejected by first: it''s not ours", "ticket": "c939c61ea041"}','7610574a02014a9bba295e786260512cec7fe1b084e33b8a4c55c06f28887516');
INSERT INTO "audit_records" VALUES('default',12,1.79861736154667305946e+09,'changes','staged','','','{"outcome": "proposed", "key": "first", "ticket": "0849f78e0440"}','cac689bd233e796a544e29105561bd006c2de3e19aa6fddff4ec231b38be52d0');
INSERT INTO "audit_records" VALUES('default',13,1.79861736155491495131e+09,'decision','staged','','','{"ticket": "0849f78e0440", "decision": "approved", "decider": "first", "digest": "8ae2f67ed5c08e9b0bc6a2a3b2a25958f21f94a990693840dfabdd656a575ac3"}','3c33cdd7aa731d70fefa191eb42fd2e0d9904c27288782b5208d74af90847475');
INSERT INTO "audit_records" VALUES('default',14,1.79861736152714490888e+09,'verdict','staged','7d221baae732e392','c63341674e5e','{"action": "command", "command": "mkdir tree; echo 1 > tree/old; echo 2 > gone", "lease": "0f22febf85318a63", "decision": "allow", "class": "P2", "rule": "mkdir.create", "words": "mkdir tree"}','963a909834b0cd87d17103ed45f2d94e33231aedb153c5ece2ee4271fa6437ca');
INSERT INTO "audit_records" VALUES('default',15,1.79861736153473591808e+09,'outcome','staged','7d221baae732e392','c63341674e5e','{"outcome": "exited", "exit_code": "0"}','3d578367d43c4b6ab602f134ebef06d6d86d16528f2e64e75f075d3c33417cec');
INSERT INTO "audit_records" VALUES('default',16,1.79861736173839688304e+09,'stop','staged','7d221baae732e392','','{"reason": "it was stopped"}','0581289fcdec4ce71ac5405da6fcd12990c4fc3afc6b10887e88efb738e6f5e1');
INSERT INTO "audit_records" VALUES('default',17,1.79861736184605598446e+09,'changes','staged','','','{"outcome": "applied", "ticket": "0849f78e0440"}','ed6edad82cad8af896dca00e532ceeaf6cf74371f59db1ea7127e8af0f1c4273');
INSERT INTO "audit_records" VALUES('default',18,1.7986173618610229492e+09,'verdict','staged','7d221baae732e392','249ae340c24f','{"action": "command", "command": "echo 3 > new; ln -s new link; rm gone", "lease": "0f22febf85318a63", "decision": "allow", "class": "P2", "rule": "redirect.create", "words": "echo 3 > new"}','48b29f6cd0cb1461fb834c05b6593430ee19d835e64afddc4997a7da3f367b4b');
INSERT INTO "audit_records" VALUES('default',19,1798617361.86825,'outcome','staged','7d221baae732e392','249ae340c24f','{"outcome": "exited", "exit_code": "0"}','0db2c699e875bd4e9c49ec820398a61f6828a219c04a2ffd19ad516ae574004e');
INSERT INTO "audit_records" VALUES('default',20,1.79861736190595602989e+09,'stop','staged','7d221baae732e392','','{"reason": "its last lease was revoked"}','55597875845923e5508452631884ebe9adb9ae76f59a362bbcd0b154dc1662c8');
INSERT INTO "audit_records" VALUES('default',21,1.79861736198299407957e+09,'verdict','running','fb9811f763bd1b85','06a203a9520e','{"action": "command", "command": "rm -f absent", "lease": "a15db0c73c83dc02", "decision": "ask", "class": "P1", "rule": "rm.delete-missing", "words": "rm -f absent", "ticket": "063aad2e15fd"}','6f15b2d1c2d805819687f0704d6fe6beef9521a665bc25be5df8a3ec7a0bfb13');
INSERT INTO "audit_records" VALUES('default',22,1798617362.06902,'stop','stopped','7fd27f93c4238940','','{"reason": "it was stopped"}','f2411f6439dfffcfd4fa8a98c4f9ec7b2f14567c3738b21f6828e5e59251e041');
INSERT INTO "audit_records" VALUES('default',23,1.79861736216654896731e+09,'task_resolved','чат/1','','','{"task_id": "6b34b9124b2559dd449b", "decider": "first", "on_behalf_of": "@operator:example.org"}','228095041bdd08b2e799afd85165ede9dea085d28a6789900cc6372314ed6cad');
INSERT INTO "audit_records" VALUES('default',24,1.79861736217184400559e+09,'task_failed','чат/1','','','{"task_id": "6b34b9123d44b69f4c29", "decider": "first"}','160191fa30f6b4db89b2108f6da3e1ad06b8005cdfaee38d6c4157c9d2930d7e');
INSERT INTO "audit_records" VALUES('default',25,1.79861736219138503077e+09,'task_claimed','чат/1','','','{"task_id": "6b34b9125dda6f82da30", "decider": "first"}','ef0aef3a4e352dd92dd33f61eea26de52598fd416327ade752dc25883fb7649e');
CREATE TABLE chats (
	tenant TEXT NOT NULL, 
	chat_id TEXT NOT NULL, 
	storage_id TEXT NOT NULL, 
	idle_since DOUBLE, 
	staged_folder TEXT, 
	PRIMARY KEY (tenant, chat_id), 
	UNIQUE (storage_id)
);
INSERT INTO "chats" VALUES('default','чат/1','63db5ef366815a22',NULL,NULL);
INSERT INTO "chats" VALUES('default','staged','6e82d72f1a72ff3d',1.79861736190899467466e+09,'');
INSERT INTO "chats" VALUES('default','running','7ba3bc112dcc35cf',NULL,NULL);
INSERT INTO "chats" VALUES('default','stopped','55e5fed1672a10e7',NULL,NULL);
CREATE TABLE installation (
	id TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "installation" VALUES('55380c33');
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
INSERT INTO "leases" VALUES('4e5987d2334fc7a7','212afdbf1271175a','6e73de9b056983ab','3c66d85a056774f9acd996418cf31b29248ff60c2c68847b6217ac881a0c0e3d','["EXECUTE", "READ", "WRITE"]',900.0,1.79861735957897520064e+09,1.79861736142924904819e+09,'c1a8b3df16a301bb35c2328b3bdfe3e7',1,'');
INSERT INTO "leases" VALUES('0f22febf85318a63','7d221baae732e392','6e73de9b056983ab','a9ae5ff5b18c03e8cf90f98518670e4321d3f38be4e8a2c345f1b5689e71b2a7','["EXECUTE", "READ", "WRITE"]',900.0,1.79861736143743300439e+09,1.79861736187166714666e+09,'80eed13af584cc1f7d95264967fc2101',1,'');
INSERT INTO "leases" VALUES('a15db0c73c83dc02','fb9811f763bd1b85','6e73de9b056983ab','fab27b752cf3247c8120d89e56fd257021676a2f59cb92cf418e3a408fd402a4','["EXECUTE", "READ", "WRITE"]',900.0,1.79861736191474103933e+09,1.79861826191474103928e+09,'d423c99d9d4df11ef8d15c91e87b945d',0,'');
INSERT INTO "leases" VALUES('ed0ea084691fb45d','7fd27f93c4238940','6e73de9b056983ab','097a5f5944b55da4102cd1336e2db2e4af6142c5deb8045f8232456fdb6fa5f5','["EXECUTE", "READ", "WRITE"]',900.0,1.79861736199682331087e+09,1.79861826199682331081e+09,'292c682e94633538d7b9628c5c121cff',0,'');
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
INSERT INTO "sandboxes" VALUES(1,'212afdbf1271175a','default','чат/1','helper','63db5ef366815a22','{"policy": {"profile": "default", "isolation": 1, "backend": "process", "images": [], "read_only": ["/usr/share"], "read_write": [], "copy_on_write": [], "denied": ["/workspace/.env"], "staged": false, "workspace_path": 1, "checkpoints": 1, "review": 1, "writable_root": false, "home": 1, "network": 2, "allow": ["*.example.com:443"], "upstreams": [], "unlisted": 1, "public_ports": false, "tools": ["read", "shell"], "entrypoint": {"argv": ["sleep", "3000"], "port": 0, "ready_timeout": 30.0}, "commands": 2, "rules": [{"match": "git push", "decision": 1}], "on_expiry": 1}, "workspace": "", "host_paths": {"/usr/share": "/usr/share"}}','RUNNING','','unix:///var/lib/sandward/run/55380c33/212afdbf1271175a/agent.sock',1.79861735957895350459e+09,1.79861735957895350459e+09,1.79922215957895350454e+09,NULL,NULL,'','e7c7e8cf',2,2,'{}',NULL,NULL);
INSERT INTO "sandboxes" VALUES(2,'7d221baae732e392','default','staged','','6e82d72f1a72ff3d','{"policy": {"profile": "default", "isolation": 1, "backend": "process", "images": [], "read_only": [], "read_write": [], "copy_on_write": [], "denied": [], "staged": true, "workspace_path": 1, "checkpoints": 1, "review": 1, "writable_root": false, "home": 1, "network": 1, "allow": [], "upstreams": [], "unlisted": 1, "public_ports": false, "commands": 2, "rules": [], "on_expiry": 1}, "workspace": "", "host_paths": {}}','DELETED','its last lease was revoked','',1.79861736143741536139e+09,1.79861736143741536139e+09,1.79922216143741536134e+09,1.79861736190899467466e+09,NULL,'','e7c7e8cf',2,8,'{}',NULL,NULL);
INSERT INTO "sandboxes" VALUES(3,'fb9811f763bd1b85','default','running','','7ba3bc112dcc35cf','{"policy": {"profile": "default", "isolation": 1, "backend": "process", "images": [], "read_only": [], "read_write": [], "copy_on_write": [], "denied": [], "staged": false, "workspace_path": 1, "checkpoints": 1, "review": 1, "writable_root": false, "home": 1, "network": 1, "allow": [], "upstreams": [], "unlisted": 1, "public_ports": false, "commands": 2, "rules": [], "on_expiry": 1}, "workspace": "", "host_paths": {}}','RUNNING','','unix:///var/lib/sandward/run/55380c33/fb9811f763bd1b85/agent.sock',1.79861736191472697254e+09,1.79861826191474103928e+09,1.79922216191472697259e+09,NULL,NULL,'','e7c7e8cf',1,1,'{}',NULL,NULL);
INSERT INTO "sandboxes" VALUES(4,'7fd27f93c4238940','default','stopped','','55e5fed1672a10e7','{"policy": {"profile": "default", "isolation": 1, "backend": "process", "images": [], "read_only": [], "read_write": [], "copy_on_write": [], "denied": [], "staged": false, "workspace_path": 1, "checkpoints": 1, "review": 1, "writable_root": false, "home": 1, "network": 1, "allow": [], "upstreams": [], "unlisted": 1, "public_ports": false, "commands": 2, "rules": [], "on_expiry": 1}, "workspace": "", "host_paths": {}}','STOPPED','','',1.79861736199680733675e+09,1.79861826199682331081e+09,1.79922216199680733679e+09,NULL,NULL,'','e7c7e8cf',1,3,'{}',NULL,NULL);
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
INSERT INTO "task_transitions" VALUES('default',1,'6b34b91287182c59bcfe','INIT',0);
INSERT INTO "task_transitions" VALUES('default',2,'6b34b91287182c59bcfe','AGENT_A_WORKING',0);
INSERT INTO "task_transitions" VALUES('default',3,'6b34b9124b2559dd449b','INIT',0);
INSERT INTO "task_transitions" VALUES('default',4,'6b34b9124b2559dd449b','AGENT_A_WORKING',0);
INSERT INTO "task_transitions" VALUES('default',5,'6b34b9123d44b69f4c29','INIT',0);
INSERT INTO "task_transitions" VALUES('default',6,'6b34b9123d44b69f4c29','AGENT_A_WORKING',0);
INSERT INTO "task_transitions" VALUES('default',7,'6b34b91287182c59bcfe','COMPLETED',0);
INSERT INTO "task_transitions" VALUES('default',8,'6b34b91263e1e83cf6b0','INIT',0);
INSERT INTO "task_transitions" VALUES('default',9,'6b34b91263e1e83cf6b0','AGENT_A_WORKING',0);
INSERT INTO "task_transitions" VALUES('default',10,'6b34b9124b2559dd449b','HUMAN_WORKING',0);
INSERT INTO "task_transitions" VALUES('default',11,'6b34b9123d44b69f4c29','HUMAN_WORKING',0);
INSERT INTO "task_transitions" VALUES('default',12,'6b34b9125dda6f82da30','INIT',0);
INSERT INTO "task_transitions" VALUES('default',13,'6b34b9125dda6f82da30','AGENT_A_WORKING',0);
INSERT INTO "task_transitions" VALUES('default',14,'6b34b91263e1e83cf6b0','HUMAN_WORKING',0);
INSERT INTO "task_transitions" VALUES('default',15,'6b34b9125dda6f82da30','HUMAN_WORKING',0);
INSERT INTO "task_transitions" VALUES('default',16,'6b34b9124b2559dd449b','COMPLETED',0);
INSERT INTO "task_transitions" VALUES('default',17,'6b34b9123d44b69f4c29','FAILED',0);
INSERT INTO "task_transitions" VALUES('default',18,'6b34b91263e1e83cf6b0','CANCELLED',0);
INSERT INTO "task_transitions" VALUES('default',19,'6b34b9125dda6f82da30','HUMAN_WORKING',0);
INSERT INTO "task_transitions" VALUES('default',20,'6b34b9125dda6f82da30','HUMAN_WORKING',0);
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
INSERT INTO "tasks" VALUES(1,'6b34b91287182c59bcfe','default','чат/1','{''add'': [2, 3]}','COMPLETED','',1,NULL,0,0,3,1.79861736207717084882e+09,1.79861736211548113822e+09,'{"id":"6b34b91287182c59bcfe","tenant":"default","input":{"add":[2,3]},"chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798617362.0771708,"update_time":1798617362.1154811,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"{''add'': [2, 3]}","request_digest":"eeefa1c8673afa65a3e282948e726f8c60d059319f40a5eaa8679843efebc2ac","trace_parent":"","human_timeout":null,"state":4,"stage":0,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798617362.084921,"end_time":1798617362.1154811,"error":"","context":{}}],"result":{"sum":5},"reason":"","claimant":"","on_behalf_of":"","requester":"","messages":[],"files":[],"hand_backs":0,"stage_time":1798617362.0771708,"progress":null,"due_time":null,"claimed":false,"fence":3,"transitions":[]}');
INSERT INTO "tasks" VALUES(2,'6b34b9124b2559dd449b','default','чат/1','a','COMPLETED','',2,NULL,0,0,4,1.79861736209439301492e+09,1.79861736216654872892e+09,'{"id":"6b34b9124b2559dd449b","tenant":"default","input":"a","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798617362.094393,"update_time":1798617362.1665487,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"a","request_digest":"95e464066af3b6d859b6826bfa56aade72e94b9279d744fd86df0ab98be0098e","trace_parent":"","human_timeout":null,"state":4,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798617362.0984368,"end_time":1798617362.1172848,"error":"not arithmetic","context":{"tried":["adding"]}},{"agent":"human","number":1,"start_time":1798617362.1172848,"end_time":1798617362.1665487,"error":"","context":{"operator":"first","on_behalf_of":"@operator:example.org"}}],"result":{"text":"done by hand"},"reason":"","claimant":"first","on_behalf_of":"@operator:example.org","requester":"","messages":[],"files":[],"hand_backs":0,"stage_time":1798617362.1172848,"progress":null,"due_time":null,"claimed":false,"fence":4,"transitions":[]}');
INSERT INTO "tasks" VALUES(3,'6b34b9123d44b69f4c29','default','чат/1','b','FAILED','',3,NULL,0,0,4,1.79861736210424137116e+09,1.7986173621718435288e+09,'{"id":"6b34b9123d44b69f4c29","tenant":"default","input":"b","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798617362.1042414,"update_time":1798617362.1718435,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"b","request_digest":"d90c50f71ab481a2d87beeeee5ad41f70634059f3fc60e1e11606832b5c407de","trace_parent":"","human_timeout":null,"state":5,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798617362.1047306,"end_time":1798617362.123805,"error":"not arithmetic","context":{"tried":["adding"]}},{"agent":"human","number":1,"start_time":1798617362.123805,"end_time":1798617362.1718435,"error":"nobody could","context":{"operator":"first"}}],"result":null,"reason":"nobody could","claimant":"first","on_behalf_of":"","requester":"","messages":[],"files":[],"hand_backs":0,"stage_time":1798617362.123805,"progress":null,"due_time":null,"claimed":false,"fence":4,"transitions":[]}');
INSERT INTO "tasks" VALUES(4,'6b34b91263e1e83cf6b0','default','чат/1','c','CANCELLED','',4,NULL,0,0,4,1.79861736211641263963e+09,1.79861736217702984814e+09,'{"id":"6b34b91263e1e83cf6b0","tenant":"default","input":"c","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798617362.1164126,"update_time":1798617362.1770298,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"c","request_digest":"ee3e5ce4ace632aa47f7d6ad2af10dd0faf7e03ccd4ef4acfbd9e61b63b63283","trace_parent":"","human_timeout":null,"state":6,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798617362.1183176,"end_time":1798617362.1316643,"error":"not arithmetic","context":{"tried":["adding"]}}],"result":null,"reason":"cancelled by first: no longer wanted","claimant":"","on_behalf_of":"","requester":"","messages":[],"files":[],"hand_backs":0,"stage_time":1798617362.1316643,"progress":null,"due_time":null,"claimed":false,"fence":4,"transitions":[]}');
INSERT INTO "tasks" VALUES(5,'6b34b9125dda6f82da30','default','чат/1','d','HUMAN_WORKING','',5,NULL,0,0,5,1.79861736212424421312e+09,NULL,'{"id":"6b34b9125dda6f82da30","tenant":"default","input":"d","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798617362.1242442,"update_time":1798617362.191385,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"d","request_digest":"315c94427aefa22c9f327522123face45a4c6152d76e6bd7d63a7077e792a2ab","trace_parent":"","human_timeout":null,"state":3,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798617362.1305337,"end_time":1798617362.1378808,"error":"not arithmetic","context":{"tried":["adding"]}}],"result":null,"reason":"","claimant":"first","on_behalf_of":"","requester":"","messages":[{"text":"any news?","create_time":1798617362.181509,"request_id":"","kind":1,"file_ids":[],"sender":"first","on_behalf_of":""}],"files":[],"hand_backs":0,"stage_time":1798617362.1378808,"progress":null,"due_time":null,"claimed":false,"fence":5,"transitions":[]}');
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
INSERT INTO "tickets" VALUES(1,'6b8f9021e375','default','чат/1','212afdbf1271175a','af4885a7bbbb90d687d5eb12582bad03','7c5cd2157a29','6e4c2df699cb503445a2216f04b40cc22fb859b639d04a77b7ccdf2a3bfe876b','rm.delete-missing','{"actionId": "7c5cd2157a29", "command": "rm -f absent", "cwd": "/workspace", "verdict": {"decision": "DECISION_ASK", "finding": {"risk": "RISK_P1", "rule": "rm.delete-missing", "reason": "deletes /workspace/absent, which isn''t there yet", "words": "rm -f absent"}, "wall": "WALL_GATE"}, "digest": "6e4c2df699cb503445a2216f04b40cc22fb859b639d04a77b7ccdf2a3bfe876b"}',1.7986173613361160755e+09,1.79862096133611607546e+09,1.79861742137333202357e+09,'APPROVED',1.79861736134868454932e+09,'first','@operator:example.org','fine',1,0,7);
INSERT INTO "tickets" VALUES(2,'c939c61ea041','default','чат/1','212afdbf1271175a','af4885a7bbbb90d687d5eb12582bad03','37b38bd49672','3b185df4467391c992fa010a164baf9c7d790367dd37ac3b921304913fed8d24','kill','{"actionId": "37b38bd49672", "command": "kill 99999", "cwd": "/workspace", "verdict": {"decision": "DECISION_ASK", "finding": {"risk": "RISK_P1", "rule": "kill", "reason": "signals a process", "words": "kill 99999"}, "wall": "WALL_GATE"}, "digest": "3b185df4467391c992fa010a164baf9c7d790367dd37ac3b921304913fed8d24"}',1.79861736138309288024e+09,1.7986209613830928802e+09,1.79861742141133141518e+09,'REJECTED',1.79861736141133141519e+09,'first','','it''s not ours',0,0,10);
INSERT INTO "tickets" VALUES(3,'0849f78e0440','default','staged','','','','8ae2f67ed5c08e9b0bc6a2a3b2a25958f21f94a990693840dfabdd656a575ac3','','{"changes": {"digest": "8ae2f67ed5c08e9b0bc6a2a3b2a25958f21f94a990693840dfabdd656a575ac3", "added": 3, "sizeBytes": "4", "changes": [{"path": "gone", "kind": "KIND_ADDED", "newMode": 33188, "sizeBytes": "2", "diff": "@@ -0,0 +1 @@\n+2\n"}, {"path": "tree", "kind": "KIND_ADDED", "newMode": 16877}, {"path": "tree/old", "kind": "KIND_ADDED", "newMode": 33188, "sizeBytes": "2", "diff": "@@ -0,0 +1 @@\n+1\n"}], "restarts": true, "applied": true, "problem": ""}, "paths": [], "exclude": [], "include_ignored": false, "merge": false, "branch": "", "restart": "7d221baae732e392", "in_place": false}',1.79861736154393267632e+09,1.79862096154393267632e+09,1.79862102155491471286e+09,'APPROVED',1.79861736155491471291e+09,'first','','',0,0,17);
INSERT INTO "tickets" VALUES(4,'063aad2e15fd','default','running','fb9811f763bd1b85','0ff3bcd86fa2075d9bdb46e664d5a6f4','06a203a9520e','55c609b521a15c41fd75623e18308c8a7f07bdd0b2e2ca9f569d871d8d305f44','rm.delete-missing','{"actionId": "06a203a9520e", "command": "rm -f absent", "cwd": "/workspace", "verdict": {"decision": "DECISION_ASK", "finding": {"risk": "RISK_P1", "rule": "rm.delete-missing", "reason": "deletes /workspace/absent, which isn''t there yet", "words": "rm -f absent"}, "wall": "WALL_GATE"}, "digest": "55c609b521a15c41fd75623e18308c8a7f07bdd0b2e2ca9f569d871d8d305f44"}',1.79861736198477411272e+09,1.79862096198477411273e+09,1.79862102198477411267e+09,'PENDING',NULL,'','','',0,0,21);
CREATE UNIQUE INDEX one_active_key_for_a_name ON api_keys (tenant, name) WHERE revoke_time IS NULL;
CREATE INDEX ix_chats_staged_folder ON chats (staged_folder);
CREATE INDEX ix_chats_idle_since ON chats (idle_since);
CREATE UNIQUE INDEX one_live_sandbox_for_a_chat ON sandboxes (tenant, chat_id) WHERE end_time IS NULL;
CREATE INDEX sandboxes_by_chat ON sandboxes (tenant, chat_id, position);
CREATE INDEX sandboxes_by_expiry ON sandboxes (end_time, expire_time);
CREATE INDEX sandboxes_by_age ON sandboxes (tenant, create_time);
CREATE INDEX ix_leases_sandbox_id ON leases (sandbox_id);
CREATE INDEX leases_by_key ON leases (key_id, expire_time);
CREATE INDEX ix_tickets_sandbox_id ON tickets (sandbox_id);
CREATE INDEX tickets_by_expiry ON tickets (state, expire_time);
CREATE INDEX ix_tickets_undelivered ON tickets (undelivered);
CREATE INDEX tickets_by_revision ON tickets (tenant, revision);
CREATE INDEX audit_records_by_chat ON audit_records (tenant, chat_id, sequence);
CREATE INDEX tasks_by_chat_and_state ON tasks (tenant, chat_id, state, position);
CREATE UNIQUE INDEX one_task_for_a_request ON tasks (tenant, request_id);
CREATE INDEX tasks_by_claim ON tasks (agent, claimed, due_time);
CREATE INDEX tasks_by_chat ON tasks (tenant, chat_id, agent, turn);
CREATE INDEX tasks_by_state ON tasks (tenant, state, position);
CREATE INDEX ix_tasks_end_time ON tasks (end_time);
CREATE INDEX ix_task_transitions_task_id ON task_transitions (task_id);
CREATE INDEX tasks_by_due_time ON tasks (due_time, agent, tenant);
CREATE INDEX tasks_by_turn ON tasks (agent, tenant, turn, position);
CREATE INDEX tasks_by_begun ON tasks (agent, begun, tenant);
CREATE INDEX artifacts_by_chat ON artifacts (tenant, chat_id, position);
CREATE INDEX ix_artifacts_sha256 ON artifacts (sha256);
CREATE INDEX artifacts_by_request ON artifacts (tenant, request_id);
COMMIT;

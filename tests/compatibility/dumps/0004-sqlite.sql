BEGIN TRANSACTION;
CREATE TABLE agent_cursors (
	sandbox_id TEXT NOT NULL, 
	boot_id TEXT NOT NULL, 
	sequence BIGINT NOT NULL, 
	PRIMARY KEY (sandbox_id)
);
INSERT INTO "agent_cursors" VALUES('1483917c616fb052','a882841a1d5f72e93572659524c18a5e',9);
INSERT INTO "agent_cursors" VALUES('80f8388a26456205','5239e9dbed35cd9f9bf3bde05de78757',2);
INSERT INTO "agent_cursors" VALUES('f1343aac7d424cc6','d12bdaa7eea1dfe332a9275c1aef2fcd',1);
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0004');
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
INSERT INTO "api_keys" VALUES(1,'19517eb30b983a1a','first','default','["ADMIN", "OPERATOR", "SERVICE"]','08c06cbd4bd28c927814c2c5ae21c0517584a5aa0274fd27faa1236d5794e4b0',1.79851686367572808269e+09,NULL,1);
INSERT INTO "api_keys" VALUES(2,'9586fbda7d2b6fcf','retired','default','["SERVICE"]','e56008907c67a6fb79f708606906ffe7913de105e5abb94b23cfd7000a463701',1.79851686380221962927e+09,1.79851686383586788177e+09,0);
INSERT INTO "api_keys" VALUES(3,'546f48562eaaa62f','desk','default','["OPERATOR"]','44dad7fe481402ac23851397790c084f1b44c8dcc63226e01f257165cb54fde1',1.79851686388791799546e+09,NULL,0);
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
INSERT INTO "audit_records" VALUES('default',1,1798516865.01531,'verdict','чат/1','1483917c616fb052','0f667541dae2','{"action": "entrypoint", "command": "sleep 3000", "decision": "allow", "class": "P2", "rule": "entrypoint", "words": "sleep 3000"}','66581b369e3430ad0909e0db08bc42acc0a21286fbfc0c8e5661888845b67c75');
INSERT INTO "audit_records" VALUES('default',2,1.79851686505193305012e+09,'verdict','чат/1','1483917c616fb052','8c0df4ec180b','{"action": "command", "command": "echo kept > notes; echo mine > ~/profile", "lease": "7d8dcca1bd8c18e9", "decision": "allow", "class": "P2", "rule": "redirect.create", "words": "echo kept > notes"}','9070d17a028f0419e71f48814654c7805938ecfcc4527193d35bdca2a6a2d21b');
INSERT INTO "audit_records" VALUES('default',3,1.79851686507461309429e+09,'outcome','чат/1','1483917c616fb052','8c0df4ec180b','{"outcome": "exited", "exit_code": "0"}','c0c13aaf0c0cc6e95b0219ab9fdcbe1c24a06e0ef158bdc93c18662d0b4e80c1');
INSERT INTO "audit_records" VALUES('default',4,1.79851686538459110261e+09,'verdict','чат/1','1483917c616fb052','dfba99b24dda','{"action": "command", "command": "git push", "lease": "7d8dcca1bd8c18e9", "decision": "deny", "class": "P2", "rule": "policy: git push", "words": "git push"}','e866bb6d22a2b52e9abdc771b7ade000f9047c7beb439846889d5d02d740617c');
INSERT INTO "audit_records" VALUES('default',5,1798516865.38466,'outcome','чат/1','1483917c616fb052','dfba99b24dda','{"outcome": "refused", "exit_code": "126", "message": "denied: the policy says to deny `git push`"}','93aba77d8af49c22b79b60e4fa7981d6d70b879acef00d519a26705124e1dcae');
INSERT INTO "audit_records" VALUES('default',6,1.7985168653962290287e+09,'verdict','чат/1','1483917c616fb052','e8eed30652a0','{"action": "command", "command": "rm -f absent", "lease": "7d8dcca1bd8c18e9", "decision": "ask", "class": "P1", "rule": "rm.delete-missing", "words": "rm -f absent", "ticket": "7e60657565a2"}','1f696f5ca319358b83a1e61fa986bc16da0e941759c8a8f59d22928669846757');
INSERT INTO "audit_records" VALUES('default',7,1.79851686549055409438e+09,'decision','чат/1','1483917c616fb052','e8eed30652a0','{"ticket": "7e60657565a2", "decision": "approved", "decider": "first", "comment": "fine", "digest": "d3a52c1b15adaa7aca7bf577dca28a3b1af44bab1c2157c9bfd0e7653d8f1956", "remembered_rule": "rm.delete-missing", "on_behalf_of": "@operator:example.org"}','bd637c97c805235eb3e4d29736daa542e73d9f94f91b80b61e47a912134f15b4');
INSERT INTO "audit_records" VALUES('default',8,1.79851686558594202995e+09,'outcome','чат/1','1483917c616fb052','e8eed30652a0','{"outcome": "exited", "exit_code": "0", "ticket": "7e60657565a2"}','4f6906e535e52416df41a0117d582a78aaf4ee6c0c8464e2c620f7fd893331f7');
INSERT INTO "audit_records" VALUES('default',9,1.798516865594782114e+09,'verdict','чат/1','1483917c616fb052','82d2690bf003','{"action": "command", "command": "kill 99999", "lease": "7d8dcca1bd8c18e9", "decision": "ask", "class": "P1", "rule": "kill", "words": "kill 99999", "ticket": "92de046fdc42"}','f962306b703d2f476b4970323a23f2f702ef1b4d636a0c28c3809054f75516df');
INSERT INTO "audit_records" VALUES('default',10,1.79851686566958189009e+09,'decision','чат/1','1483917c616fb052','82d2690bf003','{"ticket": "92de046fdc42", "decision": "rejected", "decider": "first", "comment": "it''s not ours", "digest": "a5ebabb575d64a55c6f730b86fe2c359d4720020cf868ec3363118342267161c"}','8614edc268fc2a03b224254b79e84a3da689d7f5e8ebe51492da566609739f9d');
INSERT INTO "audit_records" VALUES('default',11,1.7985168656778988838e+09,'outcome','чат/1','1483917c616fb052','82d2690bf003','{"outcome": "refused", "exit_code": "126", "message": "rejected by first: it''s not ours", "ticket": "92de046fdc42"}','7220c61781112f25963a4ca665764c912df3d43c547b79d6951407a50f9922bc');
INSERT INTO "audit_records" VALUES('default',12,1.79851686605028295517e+09,'changes','staged','','','{"outcome": "proposed", "key": "first", "ticket": "dfc0f2cdc6ea"}','987df03d118c67aee788b7a71f8d2105c739796964d01bdbe4c136b9e323fc85');
INSERT INTO "audit_records" VALUES('default',13,1798516866.0726,'decision','staged','','','{"ticket": "dfc0f2cdc6ea", "decision": "approved", "decider": "first", "digest": "e274f4346e435d307442b1c7b6d454b60a2539df702bb8d6030eb627e5941246"}','be923e0448d09a911999ea2e946e395730a6d3f9b79490403de41f56ba51c9f8');
INSERT INTO "audit_records" VALUES('default',14,1798516865.99005,'verdict','staged','80f8388a26456205','661d4c9617de','{"action": "command", "command": "mkdir tree; echo 1 > tree/old; echo 2 > gone", "lease": "4cdd4d9306a38380", "decision": "allow", "class": "P2", "rule": "mkdir.create", "words": "mkdir tree"}','fda109ad445e4cbb027553271900c23d7339402dbf4361a16c4a69b49d065911');
INSERT INTO "audit_records" VALUES('default',15,1.79851686601232504851e+09,'outcome','staged','80f8388a26456205','661d4c9617de','{"outcome": "exited", "exit_code": "0"}','61ba92a3bb1b5eae904465919d55609681483e5c4e41b77ab93cfbb35bcce053');
INSERT INTO "audit_records" VALUES('default',16,1.79851686616595697401e+09,'stop','staged','80f8388a26456205','','{"reason": "it was stopped"}','abdf763521269667e8e45dda3acbbc164c5f4c14ed0a77afb359b7af64218819');
INSERT INTO "audit_records" VALUES('default',17,1.79851686643421411516e+09,'changes','staged','','','{"outcome": "applied", "ticket": "dfc0f2cdc6ea"}','61c405f94d824f665719ad6d9c80d018a27fafa9491d519c3236da9e0b49db27');
INSERT INTO "audit_records" VALUES('default',18,1798516866.48744,'verdict','staged','80f8388a26456205','0275dc6bda6d','{"action": "command", "command": "echo 3 > new; ln -s new link; rm gone", "lease": "4cdd4d9306a38380", "decision": "allow", "class": "P2", "rule": "redirect.create", "words": "echo 3 > new"}','40782f4f1f69ec57562f96e629730c6d09900975d5b7145e90b2f69d0fe3d868');
INSERT INTO "audit_records" VALUES('default',19,1.79851686650182890888e+09,'outcome','staged','80f8388a26456205','0275dc6bda6d','{"outcome": "exited", "exit_code": "0"}','0b5c469df7d9c9502a3ac2635147aba6bfb4331f53faf45f8bd6e50618542903');
INSERT INTO "audit_records" VALUES('default',20,1.79851686655876207348e+09,'stop','staged','80f8388a26456205','','{"reason": "its last lease was revoked"}','61c82955c5bda684f5b3c6591f989f95e23f95e1865edd4d0ae0bc0759fc17c8');
INSERT INTO "audit_records" VALUES('default',21,1798516866.74202,'verdict','running','f1343aac7d424cc6','b43adc6a33a6','{"action": "command", "command": "rm -f absent", "lease": "c568f1c9bf60e9a0", "decision": "ask", "class": "P1", "rule": "rm.delete-missing", "words": "rm -f absent", "ticket": "9b1d55c49d0d"}','430b331340e228d508dc1afc669b4829b1f80be3df0e9631ba5c56bdcedb8a85');
INSERT INTO "audit_records" VALUES('default',22,1.7985168669720239639e+09,'stop','stopped','8c2ee2ca6ee865eb','','{"reason": "it was stopped"}','26efd0a47052ad932aaa0bc854d4a3b9a37be5a4f435b4c982206a3e5b09ca6b');
CREATE TABLE chats (
	tenant TEXT NOT NULL, 
	chat_id TEXT NOT NULL, 
	storage_id TEXT NOT NULL, 
	idle_since DOUBLE, 
	staged_folder TEXT, 
	PRIMARY KEY (tenant, chat_id), 
	UNIQUE (storage_id)
);
INSERT INTO "chats" VALUES('default','чат/1','f3b57dcdbf47c17d',NULL,NULL);
INSERT INTO "chats" VALUES('default','staged','8b055d8961e4b1cc',1.79851686660998511318e+09,'');
INSERT INTO "chats" VALUES('default','running','df00f4da7aae6175',NULL,NULL);
INSERT INTO "chats" VALUES('default','stopped','be703af0e28a56a7',NULL,NULL);
CREATE TABLE installation (
	id TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "installation" VALUES('f6049464');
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
INSERT INTO "leases" VALUES('7d8dcca1bd8c18e9','1483917c616fb052','19517eb30b983a1a','0a57f94619f8817c5d3cf19b3344d5ed999f50390abf422b4799a524d47870ee','["EXECUTE", "READ", "WRITE"]',900.0,1.79851686393942427634e+09,1.79851686570633506776e+09,'',1);
INSERT INTO "leases" VALUES('4cdd4d9306a38380','80f8388a26456205','19517eb30b983a1a','200eeecae193a83eec44271ce44b91d0993601ea3b0dcbcb0df81d2ead91d974','["EXECUTE", "READ", "WRITE"]',900.0,1.79851686574223971364e+09,1.79851686650531506538e+09,'',1);
INSERT INTO "leases" VALUES('c568f1c9bf60e9a0','f1343aac7d424cc6','19517eb30b983a1a','32588f32b6c288ab8e5640f7acf7a7e8b64d1cbd828424f40c79e77df6d8878e','["EXECUTE", "READ", "WRITE"]',900.0,1.7985168666228604317e+09,1.79851776662286043165e+09,'',0);
INSERT INTO "leases" VALUES('832ffbd791c389f8','8c2ee2ca6ee865eb','19517eb30b983a1a','cc55310675dd0e9e0ae727190a05ec80da8f2ccba0150a9587222a0c5c0eb1b6','["EXECUTE", "READ", "WRITE"]',900.0,1.79851686677213263515e+09,1.7985177667721326351e+09,'',0);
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
INSERT INTO "sandboxes" VALUES(1,'1483917c616fb052','default','чат/1','helper','f3b57dcdbf47c17d','{"policy": {"profile": "default", "isolation": 1, "backend": "process", "read_only": ["/usr/share"], "read_write": [], "denied": ["/workspace/.env"], "staged": false, "network": 2, "allow": ["*.example.com:443"], "upstreams": [], "tools": ["read", "shell"], "entrypoint": {"argv": ["sleep", "3000"], "port": 0, "ready_timeout": 30.0}, "commands": 2, "rules": [{"match": "git push", "decision": 1}]}, "workspace": "", "host_paths": {"/usr/share": "/usr/share"}}','RUNNING','','unix:///var/lib/sandward/run/f6049464/1483917c616fb052/agent.sock',1.79851686393939399718e+09,1.79851686393939399718e+09,1.79912166393939399714e+09,NULL,NULL,'','e7c7e8cf',2,2);
INSERT INTO "sandboxes" VALUES(2,'80f8388a26456205','default','staged','','8b055d8961e4b1cc','{"policy": {"profile": "default", "isolation": 1, "backend": "process", "read_only": [], "read_write": [], "denied": [], "staged": true, "network": 1, "allow": [], "upstreams": [], "commands": 2, "rules": []}, "workspace": "", "host_paths": {}}','DELETED','its last lease was revoked','',1.79851686574221611026e+09,1.79851686574221611026e+09,1.79912166574221611022e+09,1.79851686660998511318e+09,NULL,'','e7c7e8cf',2,8);
INSERT INTO "sandboxes" VALUES(3,'f1343aac7d424cc6','default','running','','df00f4da7aae6175','{"policy": {"profile": "default", "isolation": 1, "backend": "process", "read_only": [], "read_write": [], "denied": [], "staged": false, "network": 1, "allow": [], "upstreams": [], "commands": 2, "rules": []}, "workspace": "", "host_paths": {}}','RUNNING','','unix:///var/lib/sandward/run/f6049464/f1343aac7d424cc6/agent.sock',1.79851686662284731858e+09,1.79851776662286043165e+09,1.79912166662284731867e+09,NULL,NULL,'','e7c7e8cf',1,1);
INSERT INTO "sandboxes" VALUES(4,'8c2ee2ca6ee865eb','default','stopped','','be703af0e28a56a7','{"policy": {"profile": "default", "isolation": 1, "backend": "process", "read_only": [], "read_write": [], "denied": [], "staged": false, "network": 1, "allow": [], "upstreams": [], "commands": 2, "rules": []}, "workspace": "", "host_paths": {}}','STOPPED','','',1.79851686677211856837e+09,1.7985177667721326351e+09,1.79912166677211856841e+09,NULL,NULL,'','e7c7e8cf',1,3);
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
INSERT INTO "task_transitions" VALUES('default',1,'6b333083bf757bd137e1','INIT');
INSERT INTO "task_transitions" VALUES('default',2,'6b333083bf757bd137e1','AGENT_A_WORKING');
INSERT INTO "task_transitions" VALUES('default',3,'6b333083f3c684813532','INIT');
INSERT INTO "task_transitions" VALUES('default',4,'6b333083f3c684813532','AGENT_A_WORKING');
INSERT INTO "task_transitions" VALUES('default',5,'6b333083bf757bd137e1','COMPLETED');
INSERT INTO "task_transitions" VALUES('default',6,'6b333083f3c684813532','HUMAN_WORKING');
INSERT INTO "task_transitions" VALUES('default',7,'6b33308353a1a2a5b680','INIT');
INSERT INTO "task_transitions" VALUES('default',8,'6b33308353a1a2a5b680','AGENT_A_WORKING');
INSERT INTO "task_transitions" VALUES('default',9,'6b3330836163bedd3291','INIT');
INSERT INTO "task_transitions" VALUES('default',10,'6b3330836163bedd3291','AGENT_A_WORKING');
INSERT INTO "task_transitions" VALUES('default',11,'6b33308353a1a2a5b680','HUMAN_WORKING');
INSERT INTO "task_transitions" VALUES('default',12,'6b333083b06e8444618e','INIT');
INSERT INTO "task_transitions" VALUES('default',13,'6b333083b06e8444618e','AGENT_A_WORKING');
INSERT INTO "task_transitions" VALUES('default',14,'6b3330836163bedd3291','HUMAN_WORKING');
INSERT INTO "task_transitions" VALUES('default',15,'6b333083b06e8444618e','HUMAN_WORKING');
INSERT INTO "task_transitions" VALUES('default',16,'6b333083f3c684813532','COMPLETED');
INSERT INTO "task_transitions" VALUES('default',17,'6b33308353a1a2a5b680','FAILED');
INSERT INTO "task_transitions" VALUES('default',18,'6b3330836163bedd3291','CANCELLED');
INSERT INTO "task_transitions" VALUES('default',19,'6b333083b06e8444618e','HUMAN_WORKING');
INSERT INTO "task_transitions" VALUES('default',20,'6b333083b06e8444618e','HUMAN_WORKING');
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
INSERT INTO "tasks" VALUES(1,'6b333083bf757bd137e1','default','чат/1','{''add'': [2, 3]}','COMPLETED','',1,NULL,0,0,3,1.79851686702666282652e+09,1.79851686713790774345e+09,'{"id":"6b333083bf757bd137e1","tenant":"default","input":{"add":[2,3]},"chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798516867.0266628,"update_time":1798516867.1379077,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"{''add'': [2, 3]}","request_digest":"eeefa1c8673afa65a3e282948e726f8c60d059319f40a5eaa8679843efebc2ac","trace_parent":"","human_timeout":null,"state":4,"stage":0,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798516867.0603547,"end_time":1798516867.1379077,"error":"","context":{}}],"result":{"sum":5},"reason":"","claimant":"","on_behalf_of":"","follow_ups":[],"progress":null,"due_time":null,"claimed":false,"fence":3,"transitions":[]}');
INSERT INTO "tasks" VALUES(2,'6b333083f3c684813532','default','чат/1','a','COMPLETED','',2,NULL,0,0,4,1.79851686709526205061e+09,1.79851686735495877264e+09,'{"id":"6b333083f3c684813532","tenant":"default","input":"a","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798516867.095262,"update_time":1798516867.3549588,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"a","request_digest":"95e464066af3b6d859b6826bfa56aade72e94b9279d744fd86df0ab98be0098e","trace_parent":"","human_timeout":null,"state":4,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798516867.096002,"end_time":1798516867.1470501,"error":"not arithmetic","context":{"tried":["adding"]}},{"agent":"human","number":1,"start_time":1798516867.1470501,"end_time":1798516867.3549588,"error":"","context":{"operator":"first","on_behalf_of":"@operator:example.org"}}],"result":{"text":"done by hand"},"reason":"","claimant":"first","on_behalf_of":"@operator:example.org","follow_ups":[],"progress":null,"due_time":null,"claimed":false,"fence":4,"transitions":[]}');
INSERT INTO "tasks" VALUES(3,'6b33308353a1a2a5b680','default','чат/1','b','FAILED','',1,NULL,0,0,4,1.79851686715188503265e+09,1.79851686736609101295e+09,'{"id":"6b33308353a1a2a5b680","tenant":"default","input":"b","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798516867.151885,"update_time":1798516867.366091,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"b","request_digest":"d90c50f71ab481a2d87beeeee5ad41f70634059f3fc60e1e11606832b5c407de","trace_parent":"","human_timeout":null,"state":5,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798516867.162624,"end_time":1798516867.2178514,"error":"not arithmetic","context":{"tried":["adding"]}},{"agent":"human","number":1,"start_time":1798516867.2178514,"end_time":1798516867.366091,"error":"nobody could","context":{"operator":"first"}}],"result":null,"reason":"nobody could","claimant":"first","on_behalf_of":"","follow_ups":[],"progress":null,"due_time":null,"claimed":false,"fence":4,"transitions":[]}');
INSERT INTO "tasks" VALUES(4,'6b3330836163bedd3291','default','чат/1','c','CANCELLED','',2,NULL,0,0,4,1.79851686719128704065e+09,1798516867.37944,'{"id":"6b3330836163bedd3291","tenant":"default","input":"c","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798516867.191287,"update_time":1798516867.37944,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"c","request_digest":"ee3e5ce4ace632aa47f7d6ad2af10dd0faf7e03ccd4ef4acfbd9e61b63b63283","trace_parent":"","human_timeout":null,"state":6,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798516867.2317407,"end_time":1798516867.2518008,"error":"not arithmetic","context":{"tried":["adding"]}}],"result":null,"reason":"cancelled by first: no longer wanted","claimant":"","on_behalf_of":"","follow_ups":[],"progress":null,"due_time":null,"claimed":false,"fence":4,"transitions":[]}');
INSERT INTO "tasks" VALUES(5,'6b333083b06e8444618e','default','чат/1','d','HUMAN_WORKING','',3,NULL,0,0,5,1.79851686723276829723e+09,NULL,'{"id":"6b333083b06e8444618e","tenant":"default","input":"d","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798516867.2327683,"update_time":1798516867.3940408,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"d","request_digest":"315c94427aefa22c9f327522123face45a4c6152d76e6bd7d63a7077e792a2ab","trace_parent":"","human_timeout":null,"state":3,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798516867.2507422,"end_time":1798516867.2873137,"error":"not arithmetic","context":{"tried":["adding"]}}],"result":null,"reason":"","claimant":"first","on_behalf_of":"","follow_ups":[{"text":"any news?","create_time":1798516867.3872998,"request_id":""}],"progress":null,"due_time":null,"claimed":false,"fence":5,"transitions":[]}');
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
INSERT INTO "tickets" VALUES(1,'7e60657565a2','default','чат/1','1483917c616fb052','a882841a1d5f72e93572659524c18a5e','e8eed30652a0','d3a52c1b15adaa7aca7bf577dca28a3b1af44bab1c2157c9bfd0e7653d8f1956','rm.delete-missing','{"actionId": "e8eed30652a0", "command": "rm -f absent", "cwd": "/workspace", "verdict": {"decision": "DECISION_ASK", "finding": {"risk": "RISK_P1", "rule": "rm.delete-missing", "reason": "deletes /workspace/absent, which isn''t there yet", "words": "rm -f absent"}}, "digest": "d3a52c1b15adaa7aca7bf577dca28a3b1af44bab1c2157c9bfd0e7653d8f1956"}',1.79851686542212915419e+09,1.79852046542212915423e+09,1.79851692559879040717e+09,'APPROVED',1.79851686549055337898e+09,'first','@operator:example.org','fine',1,0,7);
INSERT INTO "tickets" VALUES(2,'92de046fdc42','default','чат/1','1483917c616fb052','a882841a1d5f72e93572659524c18a5e','82d2690bf003','a5ebabb575d64a55c6f730b86fe2c359d4720020cf868ec3363118342267161c','kill','{"actionId": "82d2690bf003", "command": "kill 99999", "cwd": "/workspace", "verdict": {"decision": "DECISION_ASK", "finding": {"risk": "RISK_P1", "rule": "kill", "reason": "signals a process", "words": "kill 99999"}}, "digest": "a5ebabb575d64a55c6f730b86fe2c359d4720020cf868ec3363118342267161c"}',1.79851686562368893625e+09,1.79852046562368893625e+09,1.79851692566958141321e+09,'REJECTED',1.79851686566958141326e+09,'first','','it''s not ours',0,0,10);
INSERT INTO "tickets" VALUES(3,'dfc0f2cdc6ea','default','staged','','','','e274f4346e435d307442b1c7b6d454b60a2539df702bb8d6030eb627e5941246','','{"changes": {"digest": "e274f4346e435d307442b1c7b6d454b60a2539df702bb8d6030eb627e5941246", "added": 3, "sizeBytes": "4", "changes": [{"path": "gone", "kind": "KIND_ADDED", "newMode": 33188, "sizeBytes": "2", "diff": "@@ -0,0 +1 @@\n+2\n"}, {"path": "tree", "kind": "KIND_ADDED", "newMode": 16877}, {"path": "tree/old", "kind": "KIND_ADDED", "newMode": 33188, "sizeBytes": "2", "diff": "@@ -0,0 +1 @@\n+1\n"}], "applied": true, "problem": ""}, "paths": [], "restart": "80f8388a26456205"}',1798516866.04,1798520466.04,1.79852052607260060306e+09,'APPROVED',1.79851686607260060311e+09,'first','','',0,0,17);
INSERT INTO "tickets" VALUES(4,'9b1d55c49d0d','default','running','f1343aac7d424cc6','d12bdaa7eea1dfe332a9275c1aef2fcd','b43adc6a33a6','e4e2cb4dc5a825bdeedfc3df6f0b2d0e96fbd1a486723c5b273ec32e73909bd4','rm.delete-missing','{"actionId": "b43adc6a33a6", "command": "rm -f absent", "cwd": "/workspace", "verdict": {"decision": "DECISION_ASK", "finding": {"risk": "RISK_P1", "rule": "rm.delete-missing", "reason": "deletes /workspace/absent, which isn''t there yet", "words": "rm -f absent"}}, "digest": "e4e2cb4dc5a825bdeedfc3df6f0b2d0e96fbd1a486723c5b273ec32e73909bd4"}',1.79851686674524688719e+09,1.79852046674524688723e+09,1.79852052674524688722e+09,'PENDING',NULL,'','','',0,0,21);
CREATE UNIQUE INDEX one_active_key_for_a_name ON api_keys (tenant, name) WHERE revoke_time IS NULL;
CREATE INDEX ix_chats_idle_since ON chats (idle_since);
CREATE INDEX ix_chats_staged_folder ON chats (staged_folder);
CREATE INDEX sandboxes_by_chat ON sandboxes (tenant, chat_id, position);
CREATE INDEX sandboxes_by_expiry ON sandboxes (end_time, expire_time);
CREATE UNIQUE INDEX one_live_sandbox_for_a_chat ON sandboxes (tenant, chat_id) WHERE end_time IS NULL;
CREATE INDEX sandboxes_by_age ON sandboxes (tenant, create_time);
CREATE INDEX leases_by_key ON leases (key_id, expire_time);
CREATE INDEX ix_leases_sandbox_id ON leases (sandbox_id);
CREATE INDEX tickets_by_expiry ON tickets (state, expire_time);
CREATE INDEX ix_tickets_sandbox_id ON tickets (sandbox_id);
CREATE INDEX tickets_by_revision ON tickets (tenant, revision);
CREATE INDEX ix_tickets_undelivered ON tickets (undelivered);
CREATE INDEX audit_records_by_chat ON audit_records (tenant, chat_id, sequence);
CREATE INDEX tasks_by_claim ON tasks (agent, claimed, due_time);
CREATE INDEX ix_tasks_end_time ON tasks (end_time);
CREATE INDEX tasks_by_chat ON tasks (tenant, chat_id, agent, turn);
CREATE INDEX tasks_by_chat_and_state ON tasks (tenant, chat_id, state, position);
CREATE UNIQUE INDEX one_task_for_a_request ON tasks (tenant, request_id);
CREATE INDEX tasks_by_state ON tasks (tenant, state, position);
CREATE INDEX ix_task_transitions_task_id ON task_transitions (task_id);
CREATE INDEX tasks_by_due_time ON tasks (due_time, agent, tenant);
CREATE INDEX tasks_by_turn ON tasks (agent, tenant, turn, position);
CREATE INDEX tasks_by_begun ON tasks (agent, begun, tenant);
COMMIT;

BEGIN TRANSACTION;
CREATE TABLE agent_cursors (
	sandbox_id TEXT NOT NULL, 
	boot_id TEXT NOT NULL, 
	sequence BIGINT NOT NULL, 
	PRIMARY KEY (sandbox_id)
);
INSERT INTO "agent_cursors" VALUES('420042b0519650db','91e09dc29615178b2d951679f073b2c9',9);
INSERT INTO "agent_cursors" VALUES('d6f870057c53fe6f','90469b07464024ea3ef9381bd243ddae',2);
INSERT INTO "agent_cursors" VALUES('ff9fc1e165dbe514','f0d3e63d8c12a1afea5cb0684967799d',1);
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0003');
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
INSERT INTO "api_keys" VALUES(1,'0e69e9e27eade470','first','default','["ADMIN", "OPERATOR", "SERVICE"]','08c06cbd4bd28c927814c2c5ae21c0517584a5aa0274fd27faa1236d5794e4b0',1.79827549771281313892e+09,NULL,1);
INSERT INTO "api_keys" VALUES(2,'564896524ca69b6e','retired','default','["SERVICE"]','7bf3ce2f9b91651019dedf9d7d7be1fb824812633ff9ac6d96f462c4f040ed1c',1.79827549777910351749e+09,1.79827549778386020654e+09,0);
INSERT INTO "api_keys" VALUES(3,'ff32ddae1022ac89','desk','default','["OPERATOR"]','001c76b27b966c6181fb63286f9dbaabc2c5975e406d1d9e6806b7cfc9ac1eba',1.79827549779256534571e+09,NULL,0);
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
INSERT INTO "audit_records" VALUES('default',1,1.79827549814973688124e+09,'verdict','чат/1','420042b0519650db','ea9b2ab58c1d','{"action": "entrypoint", "command": "sleep 3000", "decision": "allow", "class": "P2", "rule": "entrypoint", "words": "sleep 3000"}','699ca36b6044b36145a38efd42dd2ca56dae7ef2f64cebc8f5f5deea165513a1');
INSERT INTO "audit_records" VALUES('default',2,1.79827549816319608687e+09,'verdict','чат/1','420042b0519650db','4e9984343810','{"action": "command", "command": "echo kept > notes; echo mine > ~/profile", "lease": "f3d125dfaada1a01", "decision": "allow", "class": "P2", "rule": "redirect.create", "words": "echo kept > notes"}','f345d7ef8da624f2ccddf71773afbd18bf12511265f22d8db598f9d59e7f9e31');
INSERT INTO "audit_records" VALUES('default',3,1.79827549816744399063e+09,'outcome','чат/1','420042b0519650db','4e9984343810','{"outcome": "exited", "exit_code": "0"}','a70300fb5afd96e9d8e1af45d8856f7e93aac0efec4e118b7def7423ac48e055');
INSERT INTO "audit_records" VALUES('default',4,1.79827549831160902974e+09,'verdict','чат/1','420042b0519650db','f76117644b53','{"action": "command", "command": "git push", "lease": "f3d125dfaada1a01", "decision": "deny", "class": "P2", "rule": "policy: git push", "words": "git push"}','9cade604fbbb5804b106cc8687994ab37ea9a1c1a935d78297bf62abfa98d788');
INSERT INTO "audit_records" VALUES('default',5,1.79827549831171202652e+09,'outcome','чат/1','420042b0519650db','f76117644b53','{"outcome": "refused", "exit_code": "126", "message": "denied: the policy says to deny `git push`"}','8b1fef99f4c40aac74c07e8248c7bb7f5139eb1a3e6471a9b12f86bc21427959');
INSERT INTO "audit_records" VALUES('default',6,1.79827549831659889217e+09,'verdict','чат/1','420042b0519650db','95c6fa2a2f0a','{"action": "command", "command": "rm -f absent", "lease": "f3d125dfaada1a01", "decision": "ask", "class": "P1", "rule": "rm.delete-missing", "words": "rm -f absent", "ticket": "f079d5e5d7d9"}','352bea2e74c6cd731476e81b40c77bbf436ed540ae2a8efbedc5708654617882');
INSERT INTO "audit_records" VALUES('default',7,1.79827549836247205738e+09,'decision','чат/1','420042b0519650db','95c6fa2a2f0a','{"ticket": "f079d5e5d7d9", "decision": "approved", "decider": "first", "comment": "fine", "digest": "39d2f6d3ac3eed4c4136b0d831d77e23bec131349bc6ef8ea39dc4fb408b737c", "remembered_rule": "rm.delete-missing", "on_behalf_of": "@operator:example.org"}','fd9b04bf84d76164ffe278ca47f4a601854117798f6b999b86bcb95c6d49f255');
INSERT INTO "audit_records" VALUES('default',8,1.79827549839523291586e+09,'outcome','чат/1','420042b0519650db','95c6fa2a2f0a','{"outcome": "exited", "exit_code": "0", "ticket": "f079d5e5d7d9"}','53e1e46c717423835e654e08f2a14897a1ad7709d4153f927a07f3133ed93975');
INSERT INTO "audit_records" VALUES('default',9,1.79827549839995098112e+09,'verdict','чат/1','420042b0519650db','09315de4b3dc','{"action": "command", "command": "kill 99999", "lease": "f3d125dfaada1a01", "decision": "ask", "class": "P1", "rule": "kill", "words": "kill 99999", "ticket": "0c80024005e1"}','1d6faed323ba45d4cc34a3ad4531f89b1884867c8572ef6a1008d13f15315c40');
INSERT INTO "audit_records" VALUES('default',10,1798275498.43403,'decision','чат/1','420042b0519650db','09315de4b3dc','{"ticket": "0c80024005e1", "decision": "rejected", "decider": "first", "comment": "it''s not ours", "digest": "856e5cbb985cc5df44ff851f9dcc1dd78b61c16168bd2e73500bcb1d2dc8d9e3"}','aedc7253174830be8c79a3e2814ef40920925908bea187d63dbf3a33cff259e7');
INSERT INTO "audit_records" VALUES('default',11,1.79827549843976497653e+09,'outcome','чат/1','420042b0519650db','09315de4b3dc','{"outcome": "refused", "exit_code": "126", "message": "rejected by first: it''s not ours", "ticket": "0c80024005e1"}','078ffcd6fc454179dd40153716c2a0fd54ded29f7a62384d02f598674089cc5e');
INSERT INTO "audit_records" VALUES('default',12,1.79827549857377099991e+09,'changes','staged','','','{"outcome": "proposed", "key": "first", "ticket": "d8cfd7627b8b"}','84deb6e9bd357dd7a2ff7e4ae07db195ad11483b2c7f7ccf80afb89494e71084');
INSERT INTO "audit_records" VALUES('default',13,1.79827549858225107194e+09,'decision','staged','','','{"ticket": "d8cfd7627b8b", "decision": "approved", "decider": "first", "digest": "52397d71076319f886a8b2eb112db27b9e29a30c3aff6cce87baf4289d09da4d"}','1fd533deab0183c6ce3374d3ec737137a9dfa976fd61480a911db3a2dc828d5c');
INSERT INTO "audit_records" VALUES('default',14,1.79827549855058288572e+09,'verdict','staged','d6f870057c53fe6f','cd0ea7f44412','{"action": "command", "command": "mkdir tree; echo 1 > tree/old; echo 2 > gone", "lease": "db497f23bebdb995", "decision": "allow", "class": "P2", "rule": "mkdir.create", "words": "mkdir tree"}','0c2ba1936d429a8e7bf62244fadd5dd119b881bf309ccfca0a9434c47aa400d9');
INSERT INTO "audit_records" VALUES('default',15,1.79827549855771207814e+09,'outcome','staged','d6f870057c53fe6f','cd0ea7f44412','{"outcome": "exited", "exit_code": "0"}','5281c8527575d30a616ec77c5d1a656b492ccfe9e00030fcdfa8ccd9f5b60935');
INSERT INTO "audit_records" VALUES('default',16,1.79827549859839391712e+09,'stop','staged','d6f870057c53fe6f','','{"reason": "it was stopped"}','1fd6219769e01ba53801828e76a87d848ab017ff0ef8403d45af0267d62bbafc');
INSERT INTO "audit_records" VALUES('default',17,1.79827549869279408462e+09,'changes','staged','','','{"outcome": "applied", "ticket": "d8cfd7627b8b"}','f08bc18c135d584605c2fe78139519c604428d4647b6c2dab8e6ae863760e57f');
INSERT INTO "audit_records" VALUES('default',18,1.79827549870572805405e+09,'verdict','staged','d6f870057c53fe6f','a31317ab10fc','{"action": "command", "command": "echo 3 > new; ln -s new link; rm gone", "lease": "db497f23bebdb995", "decision": "allow", "class": "P2", "rule": "redirect.create", "words": "echo 3 > new"}','72c0bb95cb308852be2a103a833b8171624d4ff781701cd563cc652a7402d82a');
INSERT INTO "audit_records" VALUES('default',19,1.79827549871418190005e+09,'outcome','staged','d6f870057c53fe6f','a31317ab10fc','{"outcome": "exited", "exit_code": "0"}','6e1c68214a269c8f1131a092da697f06bfb29b9d0d2433050c914a6889ea667e');
INSERT INTO "audit_records" VALUES('default',20,1.79827549873502588271e+09,'stop','staged','d6f870057c53fe6f','','{"reason": "its last lease was revoked"}','1892fd9bbd186071280159ae54cb08b1c9e6888311651e2e5c31781d56349b4f');
INSERT INTO "audit_records" VALUES('default',21,1.79827549883992099757e+09,'verdict','running','ff9fc1e165dbe514','a92bd68ce373','{"action": "command", "command": "rm -f absent", "lease": "d62978e51ad9269c", "decision": "ask", "class": "P1", "rule": "rm.delete-missing", "words": "rm -f absent", "ticket": "4dd556eb9ab8"}','487d3c7e71c48de462bd2fc792f7525ee921c71e02fe639b7a30f0d4d497bbc0');
INSERT INTO "audit_records" VALUES('default',22,1.79827549892755889898e+09,'stop','stopped','0eda95e98423c3f8','','{"reason": "it was stopped"}','f7fcc9ea49678d6089287aecfe297563c9069d4e2dfa560bb076e60760c28198');
CREATE TABLE chats (
	tenant TEXT NOT NULL, 
	chat_id TEXT NOT NULL, 
	storage_id TEXT NOT NULL, 
	idle_since DOUBLE, 
	staged_folder TEXT, 
	PRIMARY KEY (tenant, chat_id), 
	UNIQUE (storage_id)
);
INSERT INTO "chats" VALUES('default','чат/1','60244b0a3668bc1c',NULL,NULL);
INSERT INTO "chats" VALUES('default','staged','161afdc00cd20281',1.79827549875284862512e+09,'');
INSERT INTO "chats" VALUES('default','running','a90a1b2159122f16',NULL,NULL);
INSERT INTO "chats" VALUES('default','stopped','d9cf511d98582921',NULL,NULL);
CREATE TABLE installation (
	id TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "installation" VALUES('171563b7');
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
INSERT INTO "leases" VALUES('f3d125dfaada1a01','420042b0519650db','0e69e9e27eade470','9049860f977655802c2c8954938e5257cf8df4123f29ae20d310794371d63593','["EXECUTE", "READ", "WRITE"]',900.0,1.79827549780354642872e+09,1.79827639780354642867e+09,'',1);
INSERT INTO "leases" VALUES('db497f23bebdb995','d6f870057c53fe6f','0e69e9e27eade470','78d61b94c8caabfe875eb250843195d5684027f1bd2ffb2ac3b5577034c1b81d','["EXECUTE", "READ", "WRITE"]',900.0,1.79827549845980644229e+09,1.79827639845980644228e+09,'',1);
INSERT INTO "leases" VALUES('d62978e51ad9269c','ff9fc1e165dbe514','0e69e9e27eade470','d215de7b0dc96bc0b108740d8c356d2ef013815e5bac91c883e3be7995ca8157','["EXECUTE", "READ", "WRITE"]',900.0,1.79827549876731872559e+09,1.79827639876731872558e+09,'',0);
INSERT INTO "leases" VALUES('ef0944083045e1fd','0eda95e98423c3f8','0e69e9e27eade470','58fe64f6afa4ad3aafa0848bf2c3b8f032209428b4ccb44a17f8c24bfc74c252','["EXECUTE", "READ", "WRITE"]',900.0,1.79827549885409450529e+09,1.79827639885409450528e+09,'',0);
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
INSERT INTO "sandboxes" VALUES(1,'420042b0519650db','default','чат/1','helper','60244b0a3668bc1c','{"policy": {"profile": "default", "isolation": 1, "backend": "process", "read_only": ["/usr/share"], "read_write": [], "denied": ["/workspace/.env"], "staged": false, "network": 2, "allow": ["*.example.com:443"], "upstreams": [], "tools": ["read", "shell"], "entrypoint": {"argv": ["sleep", "3000"], "port": 0, "ready_timeout": 30.0}, "commands": 2, "rules": [{"match": "git push", "decision": 1}]}, "workspace": "", "host_paths": {"/usr/share": "/usr/share"}}','RUNNING','','unix:///var/lib/sandward/run/171563b7/420042b0519650db/agent.sock',1.79827549780351948738e+09,1.79827549780351948738e+09,1.79888029780351948734e+09,NULL,NULL,'','e7c7e8cf',2,2);
INSERT INTO "sandboxes" VALUES(2,'d6f870057c53fe6f','default','staged','','161afdc00cd20281','{"policy": {"profile": "default", "isolation": 1, "backend": "process", "read_only": [], "read_write": [], "denied": [], "staged": true, "network": 1, "allow": [], "upstreams": [], "commands": 2, "rules": []}, "workspace": "", "host_paths": {}}','DELETED','its last lease was revoked','',1.79827549845978450779e+09,1.79827549845978450779e+09,1.79888029845978450775e+09,1.79827549875284862512e+09,NULL,'','e7c7e8cf',2,8);
INSERT INTO "sandboxes" VALUES(3,'ff9fc1e165dbe514','default','running','','a90a1b2159122f16','{"policy": {"profile": "default", "isolation": 1, "backend": "process", "read_only": [], "read_write": [], "denied": [], "staged": false, "network": 1, "allow": [], "upstreams": [], "commands": 2, "rules": []}, "workspace": "", "host_paths": {}}','RUNNING','','unix:///var/lib/sandward/run/171563b7/ff9fc1e165dbe514/agent.sock',1.79827549876729702953e+09,1.79827639876731872558e+09,1.79888029876729702949e+09,NULL,NULL,'','e7c7e8cf',1,1);
INSERT INTO "sandboxes" VALUES(4,'0eda95e98423c3f8','default','stopped','','d9cf511d98582921','{"policy": {"profile": "default", "isolation": 1, "backend": "process", "read_only": [], "read_write": [], "denied": [], "staged": false, "network": 1, "allow": [], "upstreams": [], "commands": 2, "rules": []}, "workspace": "", "host_paths": {}}','STOPPED','','',1.79827549885407400129e+09,1.79827639885409450528e+09,1.79888029885407400125e+09,NULL,NULL,'','e7c7e8cf',1,3);
CREATE TABLE spares (
	id TEXT NOT NULL, 
	storage_id TEXT NOT NULL, 
	backend TEXT NOT NULL, 
	master_id TEXT NOT NULL, 
	PRIMARY KEY (id)
);
CREATE TABLE task_counter (
	last_number BIGINT NOT NULL
);
INSERT INTO "task_counter" VALUES(20);
CREATE TABLE task_transitions (
	tenant TEXT NOT NULL, 
	number BIGINT NOT NULL, 
	task_id TEXT NOT NULL, 
	status TEXT NOT NULL, 
	PRIMARY KEY (tenant, number), 
	FOREIGN KEY(task_id) REFERENCES tasks (id)
);
INSERT INTO "task_transitions" VALUES('default',1,'6b2f81aa569c1502b34f','INIT');
INSERT INTO "task_transitions" VALUES('default',2,'6b2f81aa569c1502b34f','AGENT_A_WORKING');
INSERT INTO "task_transitions" VALUES('default',3,'6b2f81aaa21add9de5a4','INIT');
INSERT INTO "task_transitions" VALUES('default',4,'6b2f81aaa21add9de5a4','AGENT_A_WORKING');
INSERT INTO "task_transitions" VALUES('default',5,'6b2f81aa569c1502b34f','COMPLETED');
INSERT INTO "task_transitions" VALUES('default',6,'6b2f81aa4806b1cd411d','INIT');
INSERT INTO "task_transitions" VALUES('default',7,'6b2f81aa4806b1cd411d','AGENT_A_WORKING');
INSERT INTO "task_transitions" VALUES('default',8,'6b2f81aaa21add9de5a4','HUMAN_WORKING');
INSERT INTO "task_transitions" VALUES('default',9,'6b2f81aa25ca5cea4233','INIT');
INSERT INTO "task_transitions" VALUES('default',10,'6b2f81aa25ca5cea4233','AGENT_A_WORKING');
INSERT INTO "task_transitions" VALUES('default',11,'6b2f81aa4806b1cd411d','HUMAN_WORKING');
INSERT INTO "task_transitions" VALUES('default',12,'6b2f81ab9a42901f8205','INIT');
INSERT INTO "task_transitions" VALUES('default',13,'6b2f81ab9a42901f8205','AGENT_A_WORKING');
INSERT INTO "task_transitions" VALUES('default',14,'6b2f81aa25ca5cea4233','HUMAN_WORKING');
INSERT INTO "task_transitions" VALUES('default',15,'6b2f81ab9a42901f8205','HUMAN_WORKING');
INSERT INTO "task_transitions" VALUES('default',16,'6b2f81aaa21add9de5a4','COMPLETED');
INSERT INTO "task_transitions" VALUES('default',17,'6b2f81aa4806b1cd411d','FAILED');
INSERT INTO "task_transitions" VALUES('default',18,'6b2f81aa25ca5cea4233','CANCELLED');
INSERT INTO "task_transitions" VALUES('default',19,'6b2f81ab9a42901f8205','HUMAN_WORKING');
INSERT INTO "task_transitions" VALUES('default',20,'6b2f81ab9a42901f8205','HUMAN_WORKING');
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
INSERT INTO "tasks" VALUES(1,'6b2f81aa569c1502b34f','default','чат/1','{''add'': [2, 3]}','COMPLETED','',1,NULL,0,0,3,1.79827549894402503967e+09,1.79827549897626543049e+09,'{"id":"6b2f81aa569c1502b34f","tenant":"default","input":{"add":[2,3]},"chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798275498.944025,"update_time":1798275498.9762654,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"{''add'': [2, 3]}","request_digest":"eeefa1c8673afa65a3e282948e726f8c60d059319f40a5eaa8679843efebc2ac","trace_parent":"","human_timeout":null,"state":4,"stage":0,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798275498.9535246,"end_time":1798275498.9762654,"error":"","context":{}}],"result":{"sum":5},"reason":"","claimant":"","on_behalf_of":"","follow_ups":[],"progress":null,"due_time":null,"claimed":false,"fence":3,"transitions":[]}');
INSERT INTO "tasks" VALUES(2,'6b2f81aaa21add9de5a4','default','чат/1','a','COMPLETED','',2,NULL,0,0,4,1.79827549896536493297e+09,1.7982754990482025146e+09,'{"id":"6b2f81aaa21add9de5a4","tenant":"default","input":"a","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798275498.965365,"update_time":1798275499.0482025,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"a","request_digest":"95e464066af3b6d859b6826bfa56aade72e94b9279d744fd86df0ab98be0098e","trace_parent":"","human_timeout":null,"state":4,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798275498.9687765,"end_time":1798275498.986933,"error":"not arithmetic","context":{"tried":["adding"]}},{"agent":"human","number":1,"start_time":1798275498.986933,"end_time":1798275499.0482025,"error":"","context":{"operator":"first","on_behalf_of":"@operator:example.org"}}],"result":{"text":"done by hand"},"reason":"","claimant":"first","on_behalf_of":"@operator:example.org","follow_ups":[],"progress":null,"due_time":null,"claimed":false,"fence":4,"transitions":[]}');
INSERT INTO "tasks" VALUES(3,'6b2f81aa4806b1cd411d','default','чат/1','b','FAILED','',3,NULL,0,0,4,1.79827549897744750975e+09,1.79827549905419111254e+09,'{"id":"6b2f81aa4806b1cd411d","tenant":"default","input":"b","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798275498.9774475,"update_time":1798275499.054191,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"b","request_digest":"d90c50f71ab481a2d87beeeee5ad41f70634059f3fc60e1e11606832b5c407de","trace_parent":"","human_timeout":null,"state":5,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798275498.981568,"end_time":1798275498.9979334,"error":"not arithmetic","context":{"tried":["adding"]}},{"agent":"human","number":1,"start_time":1798275498.9979334,"end_time":1798275499.054191,"error":"nobody could","context":{"operator":"first"}}],"result":null,"reason":"nobody could","claimant":"first","on_behalf_of":"","follow_ups":[],"progress":null,"due_time":null,"claimed":false,"fence":4,"transitions":[]}');
INSERT INTO "tasks" VALUES(4,'6b2f81aa25ca5cea4233','default','чат/1','c','CANCELLED','',4,NULL,0,0,4,1.79827549899112462995e+09,1.79827549905997896191e+09,'{"id":"6b2f81aa25ca5cea4233","tenant":"default","input":"c","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798275498.9911246,"update_time":1798275499.059979,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"c","request_digest":"ee3e5ce4ace632aa47f7d6ad2af10dd0faf7e03ccd4ef4acfbd9e61b63b63283","trace_parent":"","human_timeout":null,"state":6,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798275498.9941857,"end_time":1798275499.0091386,"error":"not arithmetic","context":{"tried":["adding"]}}],"result":null,"reason":"cancelled by first: no longer wanted","claimant":"","on_behalf_of":"","follow_ups":[],"progress":null,"due_time":null,"claimed":false,"fence":4,"transitions":[]}');
INSERT INTO "tasks" VALUES(5,'6b2f81ab9a42901f8205','default','чат/1','d','HUMAN_WORKING','',5,NULL,0,0,5,1.79827549900256586073e+09,NULL,'{"id":"6b2f81ab9a42901f8205","tenant":"default","input":"d","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798275499.0025659,"update_time":1798275499.0708582,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"d","request_digest":"315c94427aefa22c9f327522123face45a4c6152d76e6bd7d63a7077e792a2ab","trace_parent":"","human_timeout":null,"state":3,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798275499.0064611,"end_time":1798275499.0183887,"error":"not arithmetic","context":{"tried":["adding"]}}],"result":null,"reason":"","claimant":"first","on_behalf_of":"","follow_ups":[{"text":"any news?","create_time":1798275499.065226,"request_id":""}],"progress":null,"due_time":null,"claimed":false,"fence":5,"transitions":[]}');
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
INSERT INTO "tickets" VALUES(1,'f079d5e5d7d9','default','чат/1','420042b0519650db','91e09dc29615178b2d951679f073b2c9','95c6fa2a2f0a','39d2f6d3ac3eed4c4136b0d831d77e23bec131349bc6ef8ea39dc4fb408b737c','rm.delete-missing','{"actionId": "95c6fa2a2f0a", "command": "rm -f absent", "cwd": "/workspace", "verdict": {"decision": "DECISION_ASK", "finding": {"risk": "RISK_P1", "rule": "rm.delete-missing", "reason": "deletes /workspace/absent, which isn''t there yet", "words": "rm -f absent"}}, "digest": "39d2f6d3ac3eed4c4136b0d831d77e23bec131349bc6ef8ea39dc4fb408b737c"}',1.79827549833275127412e+09,1.79827909833275127412e+09,1.79827555839779114725e+09,'APPROVED',1.79827549836247181898e+09,'first','@operator:example.org','fine',1,0,7);
INSERT INTO "tickets" VALUES(2,'0c80024005e1','default','чат/1','420042b0519650db','91e09dc29615178b2d951679f073b2c9','09315de4b3dc','856e5cbb985cc5df44ff851f9dcc1dd78b61c16168bd2e73500bcb1d2dc8d9e3','kill','{"actionId": "09315de4b3dc", "command": "kill 99999", "cwd": "/workspace", "verdict": {"decision": "DECISION_ASK", "finding": {"risk": "RISK_P1", "rule": "kill", "reason": "signals a process", "words": "kill 99999"}}, "digest": "856e5cbb985cc5df44ff851f9dcc1dd78b61c16168bd2e73500bcb1d2dc8d9e3"}',1.79827549840694117543e+09,1.79827909840694117543e+09,1.7982755584340298176e+09,'REJECTED',1.79827549843402981753e+09,'first','','it''s not ours',0,0,10);
INSERT INTO "tickets" VALUES(3,'d8cfd7627b8b','default','staged','','','','52397d71076319f886a8b2eb112db27b9e29a30c3aff6cce87baf4289d09da4d','','{"changes": {"digest": "52397d71076319f886a8b2eb112db27b9e29a30c3aff6cce87baf4289d09da4d", "added": 3, "sizeBytes": "4", "changes": [{"path": "gone", "kind": "KIND_ADDED", "newMode": 33188, "sizeBytes": "2", "diff": "@@ -0,0 +1 @@\n+2\n"}, {"path": "tree", "kind": "KIND_ADDED", "newMode": 16877}, {"path": "tree/old", "kind": "KIND_ADDED", "newMode": 33188, "sizeBytes": "2", "diff": "@@ -0,0 +1 @@\n+1\n"}], "applied": true, "problem": ""}, "paths": [], "restart": "d6f870057c53fe6f"}',1.79827549857000660899e+09,1.79827909857000660899e+09,1.79827915858225083354e+09,'APPROVED',1.7982754985822508335e+09,'first','','',0,0,17);
INSERT INTO "tickets" VALUES(4,'4dd556eb9ab8','default','running','ff9fc1e165dbe514','f0d3e63d8c12a1afea5cb0684967799d','a92bd68ce373','8696caaf936fe6f102758c1c256b8b6901c25ddb78e34574e82c351373c7fe2f','rm.delete-missing','{"actionId": "a92bd68ce373", "command": "rm -f absent", "cwd": "/workspace", "verdict": {"decision": "DECISION_ASK", "finding": {"risk": "RISK_P1", "rule": "rm.delete-missing", "reason": "deletes /workspace/absent, which isn''t there yet", "words": "rm -f absent"}}, "digest": "8696caaf936fe6f102758c1c256b8b6901c25ddb78e34574e82c351373c7fe2f"}',1.79827549884458541863e+09,1.79827909884458541876e+09,1.79827915884458541871e+09,'PENDING',NULL,'','','',0,0,21);
CREATE UNIQUE INDEX one_active_key_for_a_name ON api_keys (tenant, name) WHERE revoke_time IS NULL;
CREATE INDEX ix_chats_staged_folder ON chats (staged_folder);
CREATE INDEX ix_chats_idle_since ON chats (idle_since);
CREATE INDEX sandboxes_by_chat ON sandboxes (tenant, chat_id, position);
CREATE INDEX sandboxes_by_age ON sandboxes (tenant, create_time);
CREATE INDEX sandboxes_by_expiry ON sandboxes (end_time, expire_time);
CREATE UNIQUE INDEX one_live_sandbox_for_a_chat ON sandboxes (tenant, chat_id) WHERE end_time IS NULL;
CREATE INDEX ix_leases_sandbox_id ON leases (sandbox_id);
CREATE INDEX leases_by_key ON leases (key_id, expire_time);
CREATE INDEX tickets_by_revision ON tickets (tenant, revision);
CREATE INDEX tickets_by_expiry ON tickets (state, expire_time);
CREATE INDEX ix_tickets_sandbox_id ON tickets (sandbox_id);
CREATE INDEX ix_tickets_undelivered ON tickets (undelivered);
CREATE INDEX audit_records_by_chat ON audit_records (tenant, chat_id, sequence);
CREATE INDEX tasks_by_chat_and_state ON tasks (tenant, chat_id, state, position);
CREATE UNIQUE INDEX one_task_for_a_request ON tasks (tenant, request_id);
CREATE INDEX tasks_by_state ON tasks (tenant, state, position);
CREATE INDEX tasks_by_due_time ON tasks (due_time, agent);
CREATE INDEX tasks_by_turn ON tasks (agent, turn, position);
CREATE INDEX ix_tasks_end_time ON tasks (end_time);
CREATE INDEX tasks_by_claim ON tasks (agent, claimed, due_time);
CREATE INDEX tasks_by_begun ON tasks (agent, begun);
CREATE INDEX tasks_by_chat ON tasks (tenant, chat_id, agent, turn);
CREATE INDEX ix_task_transitions_task_id ON task_transitions (task_id);
COMMIT;

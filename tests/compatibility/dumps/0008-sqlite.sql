BEGIN TRANSACTION;
CREATE TABLE agent_cursors (
	sandbox_id TEXT NOT NULL, 
	boot_id TEXT NOT NULL, 
	sequence BIGINT NOT NULL, 
	PRIMARY KEY (sandbox_id)
);
INSERT INTO "agent_cursors" VALUES('7232a7205959f71b','34d2c89e374407bae0f43f14c0051054',9);
INSERT INTO "agent_cursors" VALUES('2f76347d182bc0b3','8eee14147aa45b4f9db6cfcb3e7c297c',2);
INSERT INTO "agent_cursors" VALUES('97d7e2710791a03d','69702347a6130b3420eb30774b5e700a',1);
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0008');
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
INSERT INTO "api_keys" VALUES(1,'f64643651bcad6f7','first','default','["ADMIN", "OPERATOR", "SERVICE"]','08c06cbd4bd28c927814c2c5ae21c0517584a5aa0274fd27faa1236d5794e4b0',1.79861771872289371489e+09,NULL,1);
INSERT INTO "api_keys" VALUES(2,'b46cbf6bca01b034','retired','default','["SERVICE"]','b0015405cbb2ed1a74753db3605ccd2b55ee1e37e7079b94984688ef1584af74',1.79861771883327937124e+09,1.79861771884800195693e+09,0);
INSERT INTO "api_keys" VALUES(3,'d9cbf8d098b1a068','desk','default','["OPERATOR"]','3713c19c88974ea06ca4a00ed3b3aebb16eb43348cb4d90738bd64e48a5d08c5',1.7986177188597617149e+09,NULL,0);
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
INSERT INTO "audit_records" VALUES('default',1,1.79861772078025388722e+09,'verdict','чат/1','7232a7205959f71b','e80624284964','{"action": "entrypoint", "command": "sleep 3000", "decision": "allow", "class": "P2", "rule": "entrypoint", "words": "sleep 3000", "salt": "8d10f9e78168799a77ff3510dbeaa77c", "seal": ""}','7dc5150922ffb698eab6901dd477deb7db1a7b8376da9681ab70a77e2aefec4c',0);
INSERT INTO "audit_records" VALUES('default',2,1.79861772079960703847e+09,'verdict','чат/1','7232a7205959f71b','bc4df38a44a9','{"action": "command", "command": "echo kept > notes; echo mine > ~/profile", "lease": "994bb0a669f2e9fd", "decision": "allow", "class": "P2", "rule": "redirect.create", "words": "echo kept > notes", "requester": "@user:example.org", "salt": "a83c4c84301b224857b4ffdd7c5705ec", "seal": "f030d1d819f6a5d743feee21f0b1ea2c4d576b28c71bd8635f7c36b1a9ede80c"}','f77d72dd017833d54698d2092d62bb10c3511915c5f240fe92b702f5a22716f3',0);
INSERT INTO "audit_records" VALUES('default',3,1.79861772080920290944e+09,'outcome','чат/1','7232a7205959f71b','bc4df38a44a9','{"outcome": "exited", "exit_code": "0", "seal": "4e6f708cbc908778b61a4d709f3b8cc74ac3a8e4230cd31cd701f5e6b1e4c2d7"}','409486d0088b61336618437be6ede8f24e83ccb7dcb49192dd318e20b88379a6',0);
INSERT INTO "audit_records" VALUES('default',4,1.79861772101275396349e+09,'verdict','чат/1','7232a7205959f71b','f909cbed5213','{"action": "command", "command": "git push", "lease": "994bb0a669f2e9fd", "decision": "deny", "class": "P2", "rule": "policy: git push", "words": "git push", "requester": "@user:example.org", "salt": "c5d7a3b1594a485073c1e20dc5f43769", "seal": "4dc602f23c088a3116105b88d2981141e674393f399d565c3ab82ca0c5e7a348"}','ef93e54d4ad1214391eaf8f8fff4021c7136120c00434f5fe77262943b35f620',0);
INSERT INTO "audit_records" VALUES('default',5,1.79861772101282501225e+09,'outcome','чат/1','7232a7205959f71b','f909cbed5213','{"outcome": "refused", "exit_code": "126", "message": "denied: it matches the policy''s rule to deny `git push`", "salt": "90e132af3d0ed512b5623cb73cf78440", "seal": "3a89d40e20fdd26eabfd41d2dfdb1ace4840173214e2026c130f39f6e53481e2"}','a7b968a0fdeadc3b3b3b4c5c71e6a8b1762645815dbf8e3fe94940e6e9232bcb',0);
INSERT INTO "audit_records" VALUES('default',6,1798617721.02316,'verdict','чат/1','7232a7205959f71b','89fe9f414860','{"action": "command", "command": "rm -f absent", "lease": "994bb0a669f2e9fd", "decision": "ask", "class": "P1", "rule": "rm.delete-missing", "words": "rm -f absent", "ticket": "1b6b10c9a2c5", "requester": "@user:example.org", "salt": "8cf32ae860882f555f0b6ab85de4d81b", "seal": "f3532607f4e5ca0554debd32f43f4c3f4cfa3c42af333cb7ba4968781d77e958"}','9e4d214e421c8688cfa5ab790f56e5a234064055c95883853cb3458b45522af3',0);
INSERT INTO "audit_records" VALUES('default',7,1.7986177210754890442e+09,'decision','чат/1','7232a7205959f71b','89fe9f414860','{"ticket": "1b6b10c9a2c5", "decision": "approved", "decider": "first", "comment": "fine", "digest": "10142768601d0b31c0713e057405657c80ed16049b723763adfc85c484d90677", "remembered_rule": "rm.delete-missing", "on_behalf_of": "@operator:example.org", "requester": "@user:example.org", "salt": "5473881ee617c03404618d59de043baf", "seal": "c6e0f5167cd60535c6615895248b4bf8acdb7c76ad20e275eda34d6bcb439b09"}','7a6138c1c7236101edaab337edf912b9f311465ab4d36279ee245462696c4ad8',0);
INSERT INTO "audit_records" VALUES('default',8,1.79861772112483906749e+09,'outcome','чат/1','7232a7205959f71b','89fe9f414860','{"outcome": "exited", "exit_code": "0", "ticket": "1b6b10c9a2c5", "seal": "2d5d8fce09bad563c0077579c0a64513f6e498a04bb9d3f6e8f1fc829b6ebf60"}','eb44f7bbc0e7d9c4d3cf7fe4457cda770fa5e3ba3eca307b975b03a4c59d82fd',0);
INSERT INTO "audit_records" VALUES('default',9,1.79861772112953710554e+09,'verdict','чат/1','7232a7205959f71b','369c11dde531','{"action": "command", "command": "kill 99999", "lease": "994bb0a669f2e9fd", "decision": "ask", "class": "P1", "rule": "kill", "words": "kill 99999", "ticket": "acfc83be58cb", "requester": "@user:example.org", "salt": "3356daaaca44ce3f367af521fd417a90", "seal": "0666ad9dead74cbee5c84a9772d2e25a01a2cc2fa825d97309d869135f7ed2d1"}','6df11bba7bc670736b3a20ae60e34d4097b9ee91cf44503974cbf91101ecd068',0);
INSERT INTO "audit_records" VALUES('default',10,1.79861772117489409445e+09,'decision','чат/1','7232a7205959f71b','369c11dde531','{"ticket": "acfc83be58cb", "decision": "rejected", "decider": "first", "comment": "it''s not ours", "digest": "c8ef4a70a014db735b2ba60ed61e2fbe716aa47622c73def2a2c9a397b8dc66b", "requester": "@user:example.org", "salt": "4ea699fb6b9bf9fabc90eea36607eca7", "seal": "b57c753102d9c77659f9bc466773b5f721803488d84fa362cdc628396eb6f1ad"}','8d741912cb0064330f17db3818938a066aa75e86fdff2f09379ee34c3dd1359a',0);
INSERT INTO "audit_records" VALUES('default',11,1.7986177211857891083e+09,'outcome','чат/1','7232a7205959f71b','369c11dde531','{"outcome": "refused", "exit_code": "126", "message": "rejected by first: it''s not ours", "ticket": "acfc83be58cb", "salt": "91928e34e30a3d229eecfefea02cad06", "seal": "8c7ac9a07cf8bf24e5ae8e72895a003563976c1fa3428c6fa2bed8ce0fe48874"}','1cc895d9aa54d82d25a6f034901822a6371a895c7d61ce72de281b0204d8adcc',0);
INSERT INTO "audit_records" VALUES('default',12,1.79861772145152211191e+09,'changes','staged','','','{"outcome": "proposed", "key": "first", "ticket": "d341dd350816", "seal": "58687cb09b62e004927937d85044eccc4f235aa0948f1fa382e7ebb73eddb32d"}','dc9266abd20b218a510a602f558453013fe13e1b1d1372b0d7ba99bfe5130ed7',0);
INSERT INTO "audit_records" VALUES('default',13,1.79861772148293399815e+09,'decision','staged','','','{"ticket": "d341dd350816", "decision": "approved", "decider": "first", "digest": "f401559b46368f6c41ef034825fadb52028b5aa088389f4b10df3749d8def4d1", "salt": "2d279c2c052ca5cdaf381fc1659ca944", "seal": "22f5b1bd061efd5ad48b195ea8728d07a2b53e26516772ff926f39470d647e45"}','2aebad096a13627e9b3cd5ec3305b9d98296658d0c4f5e7e6a5a8512470316f1',0);
INSERT INTO "audit_records" VALUES('default',14,1.79861772141189789776e+09,'verdict','staged','2f76347d182bc0b3','1958f1b8d527','{"action": "command", "command": "mkdir tree; echo 1 > tree/old; echo 2 > gone", "lease": "cbd1541da70f5e47", "decision": "allow", "class": "P2", "rule": "mkdir.create", "words": "mkdir tree", "salt": "253ef0a13212c21e2ad7434afce609fb", "seal": "330db477749e24a92994c540150ec91adf1c14e813dc38f7b2fb6f920e0c8df6"}','d17bf21646d191aef0dae5721bb2fae613aa19764c27a9002d3cff41582b3423',0);
INSERT INTO "audit_records" VALUES('default',15,1.79861772142711496356e+09,'outcome','staged','2f76347d182bc0b3','1958f1b8d527','{"outcome": "exited", "exit_code": "0", "seal": "abfb97a73e82f427e7cfc1f40d7d15456cbd8d242718b845c61fcd3e9412fe54"}','889b14082ead765e372b64e8e52fec60ed101f188b49bdc0d6d6a9192b270a8b',0);
INSERT INTO "audit_records" VALUES('default',16,1.79861772282422804837e+09,'stop','staged','2f76347d182bc0b3','','{"reason": "it was stopped", "salt": "bf9cb6dbc7cac656be0f3245926b4992", "seal": "f1b2b3cb0520031258eccac93dde58bec6cbbe9210908e52955ff21e7d18f240"}','93c93c5b9619a430ec030acb5d7e2c9e8fed60e283d986a0c84b87a9be920483',0);
INSERT INTO "audit_records" VALUES('default',17,1.79861772305493307117e+09,'changes','staged','','','{"outcome": "applied", "ticket": "d341dd350816", "seal": "659825eb02da983b2c30815e76683015317c419026a4354e21c9d6e4c763dcb2"}','5dbb68e2341ea1a7c0af4ae968aa31ffc65d8c02f59a83c197f6ed33ed4a55e3',0);
INSERT INTO "audit_records" VALUES('default',18,1.79861772307755708689e+09,'verdict','staged','2f76347d182bc0b3','f577e4bbdd2b','{"action": "command", "command": "echo 3 > new; ln -s new link; rm gone", "lease": "cbd1541da70f5e47", "decision": "allow", "class": "P2", "rule": "redirect.create", "words": "echo 3 > new", "salt": "019033d2cc41c1d605915e6de0348e79", "seal": "9c64a24560f53fc25dabea9e478c249871abba09e3e5fa7228dd5c7e45f5dfcb"}','e34718d6fb2cccfce1ecf6c5793d34c12c44d15f27052b0a41b7e1e953fa7b61',0);
INSERT INTO "audit_records" VALUES('default',19,1.79861772310852599142e+09,'outcome','staged','2f76347d182bc0b3','f577e4bbdd2b','{"outcome": "exited", "exit_code": "0", "seal": "05e4c5a2f811b1cb980c790ba9a3ee68cd538143645537fc77db8b9e88b63146"}','a0f5402bba61e254fbdd4d1794cd38cbc6509898a555bef66ce4bac97b9ee913',0);
INSERT INTO "audit_records" VALUES('default',20,1.79861772318331599234e+09,'stop','staged','2f76347d182bc0b3','','{"reason": "its last lease was revoked", "salt": "afd21768dfd0c618a8d4e81077804719", "seal": "ddb1672bc50dd26e2ce88a92989cd5e60972e2ee313f7fd69b188e7184ec88a6"}','11b64612d5ef5d4ead765b6c8810bf8f20ecb2d8b5e22501831c4019c8458a01',0);
INSERT INTO "audit_records" VALUES('default',21,1.79861772337643408773e+09,'verdict','running','97d7e2710791a03d','6aeeed890afc','{"action": "command", "command": "rm -f absent", "lease": "6bc963d18da396bc", "decision": "ask", "class": "P1", "rule": "rm.delete-missing", "words": "rm -f absent", "ticket": "0ac5d1c3cfb2", "salt": "83d7fe2bb5917672727bbcd1705f9fb1", "seal": "5b348d7d302632a46630fc68bf03cd7780060eb045e374d21656969b6bac5ded"}','f5033cd0c23214bfa15fb5af47b5be35e2c627c94f1a3120df16563f45b32a8d',0);
INSERT INTO "audit_records" VALUES('default',22,1.79861772359485602374e+09,'stop','stopped','b40a0b42de25db0a','','{"reason": "it was stopped", "salt": "c8a4b5ab31427f1c5ef36a83992d4653", "seal": "1f8cce37c86efb3dd3c42dacb254c6dedc410e5d7554421766fd497b33e01fd5"}','030ff90eb3d3b5748b69b01d64064b77601e2b7a1defdb43d8a538a7e9e2cc5b',0);
INSERT INTO "audit_records" VALUES('default',23,1.79861772377876806255e+09,'verdict','erased','e7f4b42b19dbb240','527906da72d5','{"action": "command", "decision": "ask", "class": "P1", "ticket": "c72679bb6ef4", "seal": "5fc1225306d498834d8bbaacfbd6d0b03e5fdf93ef5eb71da30feb2a3230ee94"}','559b9fe81eba7a1ae5dcb8e21a255f5dad39d09b5793f205a6484f7363fb88a5',1);
INSERT INTO "audit_records" VALUES('default',24,1.79861772381902408602e+09,'decision','erased','e7f4b42b19dbb240','527906da72d5','{"ticket": "c72679bb6ef4", "decision": "rejected", "decider": "first", "seal": "3d79e6e054da582cc2384019c73ea74dbaca2aaa559797d2f3d6e9f520e0bee6"}','7bd60469c2c1160f776d8240d3e506140e8034e93843a5ca08c6f9b51693a947',1);
INSERT INTO "audit_records" VALUES('default',25,1.79861772385398411755e+09,'outcome','erased','e7f4b42b19dbb240','527906da72d5','{"outcome": "refused", "exit_code": "126", "ticket": "c72679bb6ef4", "seal": "727c4b0177c8e52221c505f6707caa226e1ca011f75e205e56eba22430b7dd51"}','05b8baf58f9d23c5709c2ac6103fc4d33cbb1fa145917a82f8e5fc726ada7c68',1);
INSERT INTO "audit_records" VALUES('default',26,1.79861772395472788808e+09,'stop','erased','e7f4b42b19dbb240','','{"seal": "508cb64e0f58f697d0d6e090385b6b4be493c2bbab9e0ee0cd783374545a79c9"}','214425608cf4a305f83563c0509fe8ded65fdd8a9d32d976192efe0f59001fd6',1);
INSERT INTO "audit_records" VALUES('default',27,1.79861772399055790897e+09,'erasure','erased','','','{"key": "first", "seal": "570a2e8ace201d4ca935bb99cb56eb40420df2bdefa97d667d3a500d60ad31c7"}','a45f1dca858f6a9f02e4be5c0f55307d08b3f479d85416532672277041ac937e',0);
INSERT INTO "audit_records" VALUES('default',28,1.7986177243279678822e+09,'task_resolved','чат/1','','','{"task_id": "6b34ba7c41ebbc17d94f", "decider": "first", "on_behalf_of": "@operator:example.org", "seal": "c12179a7a83fd80d98b9eff703e5803f636c4ea3bb3291178e67805a0e7c3c34"}','c91189c0ed7c80dc9cd8bdc6721d4422fd92a8c32b0e483ed6862419f2f039b4',0);
INSERT INTO "audit_records" VALUES('default',29,1.79861772433796405796e+09,'task_failed','чат/1','','','{"task_id": "6b34ba7c6d215aef2847", "decider": "first", "seal": "741d9a56cf799d2444813d8d738ef7832e590d63f590b70553e25d54cfa7da42"}','9b34ad0e98b1a43994a2c21c540e61b9cbf92f0ac0b3f227da7f489444548277',0);
INSERT INTO "audit_records" VALUES('default',30,1.79861772437987303728e+09,'task_claimed','чат/1','','','{"task_id": "6b34ba7c7780ad6e3ebb", "decider": "first", "seal": "4fe61576cdaf31aebb4cb4de4bb5ff6fa50855101ffd67bb65662bc8d15a77ef"}','b8c72ffbcaf2f4d0a87a4f67f1a6b1f3a33c61479d37e6a4055de21ffd7f4284',0);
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
INSERT INTO "chats" VALUES('default','чат/1','f997ff6556dacbc5',NULL,NULL);
INSERT INTO "chats" VALUES('default','staged','0e4b24ee9b89af13',1798617723.19752,'');
INSERT INTO "chats" VALUES('default','running','977d4084345f14f9',NULL,NULL);
INSERT INTO "chats" VALUES('default','stopped','a8cd51431d873037',NULL,NULL);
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
INSERT INTO "erasures" VALUES('1774d2a677dedf47','default','erased','first','[]','["c72679bb6ef4"]',27,1.79861772399055790897e+09,1);
CREATE TABLE installation (
	id TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "installation" VALUES('0c96b78b');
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
INSERT INTO "leases" VALUES('994bb0a669f2e9fd','7232a7205959f71b','f64643651bcad6f7','2d2721be0c06f61ef09a022257a59394170a2640aabb78cf4a3ee45ca7226c58','["EXECUTE", "READ", "WRITE"]',900.0,1.79861771888642907142e+09,1.79861772119944214824e+09,'eee7213a13033a0cc952281bdb346ded',1,'','@user:example.org');
INSERT INTO "leases" VALUES('cbd1541da70f5e47','2f76347d182bc0b3','f64643651bcad6f7','b7c60909a74ed16f9851c54baa884fbf6fcdeb1c9aff415e79398aaada3b14b0','["EXECUTE", "READ", "WRITE"]',900.0,1.7986177212124302387e+09,1.79861772311507415772e+09,'d27b31779ed05fc9fa12b113056f0864',1,'','');
INSERT INTO "leases" VALUES('6bc963d18da396bc','97d7e2710791a03d','f64643651bcad6f7','b1286bd7bf8839b797082df3427e7f9e121d4c397932ed8767e26588eb892bcb','["EXECUTE", "READ", "WRITE"]',900.0,1.79861772321043825151e+09,1.7986186232104382515e+09,'c4d068e8328d8590bdfc585fa7e57706',0,'','');
INSERT INTO "leases" VALUES('7e335061ca7650f1','b40a0b42de25db0a','f64643651bcad6f7','acfca660cde424cf81b90512c87eb817113072fba2e35176ae2e9e32aafcfb5b','["EXECUTE", "READ", "WRITE"]',900.0,1.79861772340340805051e+09,1.79861862340340805058e+09,'b700e225db91928a0612d31410306605',0,'','');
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
INSERT INTO "sandboxes" VALUES(1,'7232a7205959f71b','default','чат/1','helper','f997ff6556dacbc5','{"policy": {"profile": "default", "isolation": 1, "backend": "process", "images": [], "read_only": ["/usr/share"], "read_write": [], "copy_on_write": [], "denied": ["/workspace/.env"], "staged": false, "workspace_path": 1, "checkpoints": 1, "review": 1, "writable_root": false, "home": 1, "network": 2, "allow": ["*.example.com:443"], "upstreams": [], "unlisted": 1, "public_ports": false, "tools": ["read", "shell"], "entrypoint": {"argv": ["sleep", "3000"], "port": 0, "ready_timeout": 30.0}, "commands": 2, "rules": [{"match": "git push", "decision": 1}], "on_expiry": 1}, "workspace": "", "host_paths": {"/usr/share": "/usr/share"}}','RUNNING','','unix:///var/lib/sandward/run/0c96b78b/7232a7205959f71b/agent.sock',1.79861771888640022271e+09,1.79861771888640022271e+09,1.79922251888640022279e+09,NULL,NULL,'','e7c7e8cf',2,2,'{}',NULL,NULL,'["@user:example.org"]');
INSERT INTO "sandboxes" VALUES(2,'2f76347d182bc0b3','default','staged','','0e4b24ee9b89af13','{"policy": {"profile": "default", "isolation": 1, "backend": "process", "images": [], "read_only": [], "read_write": [], "copy_on_write": [], "denied": [], "staged": true, "workspace_path": 1, "checkpoints": 1, "review": 1, "writable_root": false, "home": 1, "network": 1, "allow": [], "upstreams": [], "unlisted": 1, "public_ports": false, "commands": 2, "rules": [], "on_expiry": 1}, "workspace": "", "host_paths": {}}','DELETED','its last lease was revoked','',1798617721.21241,1798617721.21241,1799222521.21241,1798617723.19752,NULL,'','e7c7e8cf',2,8,'{}',NULL,NULL,'[]');
INSERT INTO "sandboxes" VALUES(3,'97d7e2710791a03d','default','running','','977d4084345f14f9','{"policy": {"profile": "default", "isolation": 1, "backend": "process", "images": [], "read_only": [], "read_write": [], "copy_on_write": [], "denied": [], "staged": false, "workspace_path": 1, "checkpoints": 1, "review": 1, "writable_root": false, "home": 1, "network": 1, "allow": [], "upstreams": [], "unlisted": 1, "public_ports": false, "commands": 2, "rules": [], "on_expiry": 1}, "workspace": "", "host_paths": {}}','RUNNING','','unix:///var/lib/sandward/run/0c96b78b/97d7e2710791a03d/agent.sock',1.79861772321042037011e+09,1.7986186232104382515e+09,1.79922252321042037007e+09,NULL,NULL,'','e7c7e8cf',1,1,'{}',NULL,NULL,'[]');
INSERT INTO "sandboxes" VALUES(4,'b40a0b42de25db0a','default','stopped','','a8cd51431d873037','{"policy": {"profile": "default", "isolation": 1, "backend": "process", "images": [], "read_only": [], "read_write": [], "copy_on_write": [], "denied": [], "staged": false, "workspace_path": 1, "checkpoints": 1, "review": 1, "writable_root": false, "home": 1, "network": 1, "allow": [], "upstreams": [], "unlisted": 1, "public_ports": false, "commands": 2, "rules": [], "on_expiry": 1}, "workspace": "", "host_paths": {}}','STOPPED','','',1798617723.40339,1.79861862340340805058e+09,1799222523.40339,NULL,NULL,'','e7c7e8cf',1,3,'{}',NULL,NULL,'[]');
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
INSERT INTO "task_transitions" VALUES('default',1,'6b34ba7ca88c2677ae12','INIT',0);
INSERT INTO "task_transitions" VALUES('default',2,'6b34ba7ca88c2677ae12','AGENT_A_WORKING',0);
INSERT INTO "task_transitions" VALUES('default',3,'6b34ba7c41ebbc17d94f','INIT',0);
INSERT INTO "task_transitions" VALUES('default',4,'6b34ba7c41ebbc17d94f','AGENT_A_WORKING',0);
INSERT INTO "task_transitions" VALUES('default',5,'6b34ba7ca88c2677ae12','COMPLETED',0);
INSERT INTO "task_transitions" VALUES('default',6,'6b34ba7c41ebbc17d94f','HUMAN_WORKING',0);
INSERT INTO "task_transitions" VALUES('default',7,'6b34ba7c6d215aef2847','INIT',0);
INSERT INTO "task_transitions" VALUES('default',8,'6b34ba7c6d215aef2847','AGENT_A_WORKING',0);
INSERT INTO "task_transitions" VALUES('default',9,'6b34ba7cad5967f3f7d2','INIT',0);
INSERT INTO "task_transitions" VALUES('default',10,'6b34ba7cad5967f3f7d2','AGENT_A_WORKING',0);
INSERT INTO "task_transitions" VALUES('default',11,'6b34ba7c6d215aef2847','HUMAN_WORKING',0);
INSERT INTO "task_transitions" VALUES('default',12,'6b34ba7c7780ad6e3ebb','INIT',0);
INSERT INTO "task_transitions" VALUES('default',13,'6b34ba7c7780ad6e3ebb','AGENT_A_WORKING',0);
INSERT INTO "task_transitions" VALUES('default',14,'6b34ba7cad5967f3f7d2','HUMAN_WORKING',0);
INSERT INTO "task_transitions" VALUES('default',15,'6b34ba7c7780ad6e3ebb','HUMAN_WORKING',0);
INSERT INTO "task_transitions" VALUES('default',16,'6b34ba7c41ebbc17d94f','COMPLETED',0);
INSERT INTO "task_transitions" VALUES('default',17,'6b34ba7c6d215aef2847','FAILED',0);
INSERT INTO "task_transitions" VALUES('default',18,'6b34ba7cad5967f3f7d2','CANCELLED',0);
INSERT INTO "task_transitions" VALUES('default',19,'6b34ba7c7780ad6e3ebb','HUMAN_WORKING',0);
INSERT INTO "task_transitions" VALUES('default',20,'6b34ba7c7780ad6e3ebb','HUMAN_WORKING',0);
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
INSERT INTO "tasks" VALUES(1,'6b34ba7ca88c2677ae12','default','чат/1','{''add'': [2, 3]}','COMPLETED','',1,NULL,0,0,3,1.79861772410931682582e+09,1.79861772416154646874e+09,'{"id":"6b34ba7ca88c2677ae12","tenant":"default","input":{"add":[2,3]},"chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798617724.1093168,"update_time":1798617724.1615465,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"{''add'': [2, 3]}","request_digest":"eeefa1c8673afa65a3e282948e726f8c60d059319f40a5eaa8679843efebc2ac","trace_parent":"","human_timeout":null,"state":4,"stage":0,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798617724.1274872,"end_time":1798617724.1615465,"error":"","context":{}}],"result":{"sum":5},"reason":"","claimant":"","on_behalf_of":"","requester":"","messages":[],"files":[],"hand_backs":0,"stage_time":1798617724.1093168,"progress":null,"due_time":null,"claimed":false,"fence":3,"transitions":[]}');
INSERT INTO "tasks" VALUES(2,'6b34ba7c41ebbc17d94f','default','чат/1','a','COMPLETED','',2,NULL,0,0,4,1.79861772414681386949e+09,1.79861772432796835903e+09,'{"id":"6b34ba7c41ebbc17d94f","tenant":"default","input":"a","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798617724.1468139,"update_time":1798617724.3279684,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"a","request_digest":"95e464066af3b6d859b6826bfa56aade72e94b9279d744fd86df0ab98be0098e","trace_parent":"","human_timeout":null,"state":4,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798617724.1474333,"end_time":1798617724.177265,"error":"not arithmetic","context":{"tried":["adding"]}},{"agent":"human","number":1,"start_time":1798617724.177265,"end_time":1798617724.3279684,"error":"","context":{"operator":"first","on_behalf_of":"@operator:example.org"}}],"result":{"text":"done by hand"},"reason":"","claimant":"first","on_behalf_of":"@operator:example.org","requester":"","messages":[],"files":[],"hand_backs":0,"stage_time":1798617724.177265,"progress":null,"due_time":null,"claimed":false,"fence":4,"transitions":[]}');
INSERT INTO "tasks" VALUES(3,'6b34ba7c6d215aef2847','default','чат/1','b','FAILED','',1,NULL,0,0,4,1.79861772417787098886e+09,1.79861772433796453479e+09,'{"id":"6b34ba7c6d215aef2847","tenant":"default","input":"b","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798617724.177871,"update_time":1798617724.3379645,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"b","request_digest":"d90c50f71ab481a2d87beeeee5ad41f70634059f3fc60e1e11606832b5c407de","trace_parent":"","human_timeout":null,"state":5,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798617724.1876178,"end_time":1798617724.2203228,"error":"not arithmetic","context":{"tried":["adding"]}},{"agent":"human","number":1,"start_time":1798617724.2203228,"end_time":1798617724.3379645,"error":"nobody could","context":{"operator":"first"}}],"result":null,"reason":"nobody could","claimant":"first","on_behalf_of":"","requester":"","messages":[],"files":[],"hand_backs":0,"stage_time":1798617724.2203228,"progress":null,"due_time":null,"claimed":false,"fence":4,"transitions":[]}');
INSERT INTO "tasks" VALUES(4,'6b34ba7cad5967f3f7d2','default','чат/1','c','CANCELLED','',2,NULL,0,0,4,1.79861772420025944714e+09,1.79861772435151720051e+09,'{"id":"6b34ba7cad5967f3f7d2","tenant":"default","input":"c","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798617724.2002594,"update_time":1798617724.3515172,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"c","request_digest":"ee3e5ce4ace632aa47f7d6ad2af10dd0faf7e03ccd4ef4acfbd9e61b63b63283","trace_parent":"","human_timeout":null,"state":6,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798617724.2113173,"end_time":1798617724.2388518,"error":"not arithmetic","context":{"tried":["adding"]}}],"result":null,"reason":"cancelled by first: no longer wanted","claimant":"","on_behalf_of":"","requester":"","messages":[],"files":[],"hand_backs":0,"stage_time":1798617724.2388518,"progress":null,"due_time":null,"claimed":false,"fence":4,"transitions":[]}');
INSERT INTO "tasks" VALUES(5,'6b34ba7c7780ad6e3ebb','default','чат/1','d','HUMAN_WORKING','',3,NULL,0,0,5,1.79861772422700858116e+09,NULL,'{"id":"6b34ba7c7780ad6e3ebb","tenant":"default","input":"d","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798617724.2270086,"update_time":1798617724.3798728,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"d","request_digest":"315c94427aefa22c9f327522123face45a4c6152d76e6bd7d63a7077e792a2ab","trace_parent":"","human_timeout":null,"state":3,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798617724.2300758,"end_time":1798617724.246919,"error":"not arithmetic","context":{"tried":["adding"]}}],"result":null,"reason":"","claimant":"first","on_behalf_of":"","requester":"","messages":[{"text":"any news?","create_time":1798617724.3664856,"request_id":"","kind":1,"file_ids":[],"sender":"first","on_behalf_of":""}],"files":[],"hand_backs":0,"stage_time":1798617724.246919,"progress":null,"due_time":null,"claimed":false,"fence":5,"transitions":[]}');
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
INSERT INTO "tickets" VALUES(1,'1b6b10c9a2c5','default','чат/1','7232a7205959f71b','34d2c89e374407bae0f43f14c0051054','89fe9f414860','10142768601d0b31c0713e057405657c80ed16049b723763adfc85c484d90677','rm.delete-missing','{"actionId": "89fe9f414860", "command": "rm -f absent", "cwd": "/workspace", "verdict": {"decision": "DECISION_ASK", "finding": {"risk": "RISK_P1", "rule": "rm.delete-missing", "reason": "deletes /workspace/absent, which isn''t there yet", "words": "rm -f absent"}, "wall": "WALL_GATE"}, "digest": "10142768601d0b31c0713e057405657c80ed16049b723763adfc85c484d90677"}',1.7986177210471611023e+09,1.79862132104716110226e+09,1.79861778112683415417e+09,'APPROVED',1.79861772107548880577e+09,'first','@operator:example.org','fine',1,0,7,'["@user:example.org"]');
INSERT INTO "tickets" VALUES(2,'acfc83be58cb','default','чат/1','7232a7205959f71b','34d2c89e374407bae0f43f14c0051054','369c11dde531','c8ef4a70a014db735b2ba60ed61e2fbe716aa47622c73def2a2c9a397b8dc66b','kill','{"actionId": "369c11dde531", "command": "kill 99999", "cwd": "/workspace", "verdict": {"decision": "DECISION_ASK", "finding": {"risk": "RISK_P1", "rule": "kill", "reason": "signals a process", "words": "kill 99999"}, "wall": "WALL_GATE"}, "digest": "c8ef4a70a014db735b2ba60ed61e2fbe716aa47622c73def2a2c9a397b8dc66b"}',1.79861772114568233492e+09,1.79862132114568233492e+09,1.79861778117489457123e+09,'REJECTED',1.79861772117489457129e+09,'first','','it''s not ours',0,0,10,'["@user:example.org"]');
INSERT INTO "tickets" VALUES(3,'d341dd350816','default','staged','','','','f401559b46368f6c41ef034825fadb52028b5aa088389f4b10df3749d8def4d1','','{"changes": {"digest": "f401559b46368f6c41ef034825fadb52028b5aa088389f4b10df3749d8def4d1", "added": 3, "sizeBytes": "4", "changes": [{"path": "gone", "kind": "KIND_ADDED", "newMode": 33188, "sizeBytes": "2", "diff": "@@ -0,0 +1 @@\n+2\n"}, {"path": "tree", "kind": "KIND_ADDED", "newMode": 16877}, {"path": "tree/old", "kind": "KIND_ADDED", "newMode": 33188, "sizeBytes": "2", "diff": "@@ -0,0 +1 @@\n+1\n"}], "restarts": true, "applied": true, "problem": ""}, "paths": [], "exclude": [], "include_ignored": false, "merge": false, "branch": "", "restart": "2f76347d182bc0b3", "in_place": false}',1.79861772144425296785e+09,1.79862132144425296786e+09,1.79862138148293375971e+09,'APPROVED',1.79861772148293375976e+09,'first','','',0,0,17,'[]');
INSERT INTO "tickets" VALUES(4,'0ac5d1c3cfb2','default','running','97d7e2710791a03d','69702347a6130b3420eb30774b5e700a','6aeeed890afc','3cb62ed27c5150014c4032af9bc97370d4675e3ebdf684ca2356643a8da4426e','rm.delete-missing','{"actionId": "6aeeed890afc", "command": "rm -f absent", "cwd": "/workspace", "verdict": {"decision": "DECISION_ASK", "finding": {"risk": "RISK_P1", "rule": "rm.delete-missing", "reason": "deletes /workspace/absent, which isn''t there yet", "words": "rm -f absent"}, "wall": "WALL_GATE"}, "digest": "3cb62ed27c5150014c4032af9bc97370d4675e3ebdf684ca2356643a8da4426e"}',1.79861772337825942037e+09,1.79862132337825942037e+09,1.79862138337825942045e+09,'PENDING',NULL,'','','',0,0,21,'[]');
INSERT INTO "tickets" VALUES(5,'c72679bb6ef4','default','erased','e7f4b42b19dbb240','6985b23c6c02d44d3d6025e82cb3f194','527906da72d5','','','{}',1.79861772378458857537e+09,1.79862132378458857533e+09,1.79861778381902384757e+09,'REJECTED',1.79861772381902384762e+09,'first','','',0,0,24,'[]');
CREATE UNIQUE INDEX one_active_key_for_a_name ON api_keys (tenant, name) WHERE revoke_time IS NULL;
CREATE INDEX ix_chats_staged_folder ON chats (staged_folder);
CREATE INDEX ix_chats_idle_since ON chats (idle_since);
CREATE INDEX sandboxes_by_chat ON sandboxes (tenant, chat_id, position);
CREATE INDEX sandboxes_by_expiry ON sandboxes (end_time, expire_time);
CREATE INDEX sandboxes_by_age ON sandboxes (tenant, create_time);
CREATE UNIQUE INDEX one_live_sandbox_for_a_chat ON sandboxes (tenant, chat_id) WHERE end_time IS NULL;
CREATE INDEX leases_by_key ON leases (key_id, expire_time);
CREATE INDEX ix_leases_sandbox_id ON leases (sandbox_id);
CREATE INDEX tickets_by_expiry ON tickets (state, expire_time);
CREATE INDEX ix_tickets_sandbox_id ON tickets (sandbox_id);
CREATE INDEX tickets_by_revision ON tickets (tenant, revision);
CREATE INDEX ix_tickets_undelivered ON tickets (undelivered);
CREATE INDEX audit_records_by_chat ON audit_records (tenant, chat_id, sequence);
CREATE INDEX ix_tasks_end_time ON tasks (end_time);
CREATE INDEX tasks_by_chat_and_state ON tasks (tenant, chat_id, state, position);
CREATE UNIQUE INDEX one_task_for_a_request ON tasks (tenant, request_id);
CREATE INDEX tasks_by_state ON tasks (tenant, state, position);
CREATE INDEX tasks_by_claim ON tasks (agent, claimed, due_time);
CREATE INDEX tasks_by_chat ON tasks (tenant, chat_id, agent, turn);
CREATE INDEX ix_task_transitions_task_id ON task_transitions (task_id);
CREATE INDEX tasks_by_due_time ON tasks (due_time, agent, tenant);
CREATE INDEX tasks_by_turn ON tasks (agent, tenant, turn, position);
CREATE INDEX tasks_by_begun ON tasks (agent, begun, tenant);
CREATE INDEX artifacts_by_request ON artifacts (tenant, request_id);
CREATE INDEX ix_artifacts_sha256 ON artifacts (sha256);
CREATE INDEX artifacts_by_chat ON artifacts (tenant, chat_id, position);
CREATE INDEX erasures_by_sequence ON erasures (tenant, sequence);
CREATE INDEX erasures_by_chat ON erasures (finished, tenant, chat_id);
COMMIT;

BEGIN TRANSACTION;
CREATE TABLE agent_cursors (
	sandbox_id TEXT NOT NULL, 
	boot_id TEXT NOT NULL, 
	sequence BIGINT NOT NULL, 
	PRIMARY KEY (sandbox_id)
);
INSERT INTO "agent_cursors" VALUES('f87fbae72113ca34','f94e7c0e07516ad311e25c46bcd8bfbf',9);
INSERT INTO "agent_cursors" VALUES('446396d339935f30','4e52c5fcf350c919f65d92cf0dff1619',2);
INSERT INTO "agent_cursors" VALUES('a6110c0c81636652','72e1eb4eaaa0bde5bbed56cb0e4628a2',1);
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
INSERT INTO "api_keys" VALUES(1,'2a7999e913fb3ad7','first','default','["ADMIN", "OPERATOR", "SERVICE"]','08c06cbd4bd28c927814c2c5ae21c0517584a5aa0274fd27faa1236d5794e4b0',1.79861787068713307384e+09,NULL,1);
INSERT INTO "api_keys" VALUES(2,'dfb885c8fe10765b','retired','default','["SERVICE"]','64e5c117e217b55fd560207f7895a9e6bf1ae9eda0e2662e66b0c7a72120427a',1.79861787079234743116e+09,1.79861787079720425604e+09,0);
INSERT INTO "api_keys" VALUES(3,'77dd5c44e8b8354b','desk','default','["OPERATOR"]','c03bfe6e70329ea717e14325373041eb76e56ea45ce66871612ed1e51711d184',1.79861787080682754519e+09,NULL,0);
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
INSERT INTO "audit_records" VALUES('default',1,1.798617872227107048e+09,'verdict','чат/1','f87fbae72113ca34','2cbeafff8c02','{"action": "entrypoint", "command": "sleep 3000", "decision": "allow", "class": "P2", "rule": "entrypoint", "words": "sleep 3000", "salt": "b0e99a2b22268bbcc23e2efa2d991a6c", "seal": ""}','7acc393b7a1cbca94271c60655f4efc5b8e65f17ce3c9063a0d84581e0f740b6',0);
INSERT INTO "audit_records" VALUES('default',2,1.798617872248805046e+09,'verdict','чат/1','f87fbae72113ca34','fd08bfd89442','{"action": "command", "command": "echo kept > notes; echo mine > ~/profile", "lease": "007b92d40071a6e9", "decision": "allow", "class": "P2", "rule": "redirect.create", "words": "echo kept > notes", "requester": "@user:example.org", "salt": "9dfc3a9b2cab5b860beb195ada71881e", "seal": "3a3205ec33c343f1dc92d8013b90e8a3f82bf500be3e062490865d4cb6195438"}','f551b3f7b8309375cfc0da9d2e62073b0e4f3ea7fc62ba92f8b128ab0b317159',0);
INSERT INTO "audit_records" VALUES('default',3,1.79861787225849103924e+09,'outcome','чат/1','f87fbae72113ca34','fd08bfd89442','{"outcome": "exited", "exit_code": "0", "seal": "c796ecbd6ebcd529df5457948bbfaf0f6785c26e433ffac0ccb3b8fcb67b611e"}','3cca4e688ecf8b075956a3fc98261dd17946701815a6467087058ea4a0712a62',0);
INSERT INTO "audit_records" VALUES('default',4,1.79861787243631601326e+09,'verdict','чат/1','f87fbae72113ca34','46190841c290','{"action": "command", "command": "git push", "lease": "007b92d40071a6e9", "decision": "deny", "class": "P2", "rule": "policy: git push", "words": "git push", "requester": "@user:example.org", "salt": "2f6dee018fd6a63a40ab66604cfafff9", "seal": "f09a8be9b647d4fb581ad92a0c1d9fffdf1058db7a78b70955ec6ba2001fa7f2"}','d398fd809eac794ca587324d43d02430e40a56881b2e6fd3e3dc72e671550058',0);
INSERT INTO "audit_records" VALUES('default',5,1.79861787243637204171e+09,'outcome','чат/1','f87fbae72113ca34','46190841c290','{"outcome": "refused", "exit_code": "126", "message": "denied: it matches the policy''s rule to deny `git push`", "salt": "0be77eca1b68f315c70bdd2342abc40e", "seal": "6f4072c431741f4a14e2d0115df0e6a23095552a62ebb85a07620d366b6122aa"}','4a62adc4a7eec796e81910cfbe1c50a8d7ad9214978016e5d9d8cf96091bf8d3',0);
INSERT INTO "audit_records" VALUES('default',6,1798617872.4449,'verdict','чат/1','f87fbae72113ca34','1b087afea4ad','{"action": "command", "command": "rm -f absent", "lease": "007b92d40071a6e9", "decision": "ask", "class": "P1", "rule": "rm.delete-missing", "words": "rm -f absent", "ticket": "cfd2af0c9158", "requester": "@user:example.org", "salt": "53ea9d732a646a60b80a7b288229d97c", "seal": "4311f81ec2c29c71149cbf875682643febc12e09bff519c0cede75830d22f1fd"}','9e937b086a4c496234ff9a33900e45ebfa582926340e9bae8fcddf12dc6963c3',0);
INSERT INTO "audit_records" VALUES('default',7,1.79861787248432207107e+09,'decision','чат/1','f87fbae72113ca34','1b087afea4ad','{"ticket": "cfd2af0c9158", "decision": "approved", "decider": "first", "comment": "fine", "digest": "1f8f348b0311df0b52f9c6ac5aed1456f14c464998bb06900d5ec14f78ac01e0", "remembered_rule": "rm.delete-missing", "on_behalf_of": "@operator:example.org", "requester": "@user:example.org", "salt": "ebe15b106bf5976ef49d85151fc612b8", "seal": "37125b22ae804b68a45463c694150c2a67b56629309b623f334658f4267886de"}','3da627e82709ea12eef426e0d146a4ce40b220e06d17622f4b48c957f3a5af81',0);
INSERT INTO "audit_records" VALUES('default',8,1.79861787253962206838e+09,'outcome','чат/1','f87fbae72113ca34','1b087afea4ad','{"outcome": "exited", "exit_code": "0", "ticket": "cfd2af0c9158", "seal": "1da845b071d23a6ac5dc3d47d0af16e5bc4d2b25934f85029dcbf175c700ecfc"}','2e2a15fefe7e4bf4f89b4da3f42caf065ac2d39b0998ab78f183bd1dc7fbad2c',0);
INSERT INTO "audit_records" VALUES('default',9,1.7986178725472280979e+09,'verdict','чат/1','f87fbae72113ca34','373787d15be8','{"action": "command", "command": "kill 99999", "lease": "007b92d40071a6e9", "decision": "ask", "class": "P1", "rule": "kill", "words": "kill 99999", "ticket": "e8b48f0807c9", "requester": "@user:example.org", "salt": "3eba7915847e9ae701ee90fc9e20716d", "seal": "23cb7493321a1f2754f6326b56b068d0d0c92f41f9ee8aa78f79419039d29a27"}','5d9e252445f691f9f15e596b4ec73611ab4a10580fb4bd2201d19106f0d4f143',0);
INSERT INTO "audit_records" VALUES('default',10,1.79861787258388805391e+09,'decision','чат/1','f87fbae72113ca34','373787d15be8','{"ticket": "e8b48f0807c9", "decision": "rejected", "decider": "first", "comment": "it''s not ours", "digest": "da4cd4c4f427da85641b373923bb9b225449ca97880a49cba8c3eacaae0e7caf", "requester": "@user:example.org", "salt": "13992a0ed8ac4adc8249794f2c3dc598", "seal": "aaa619c14d1c30f4eb30375fffc3e3381631140f3fcdb050784884abdb98c8c5"}','dbb5f19d00990249bf0471aa1eecf4a311e4555ab06bb7159b05a380a84d19c4',0);
INSERT INTO "audit_records" VALUES('default',11,1.79861787260019111633e+09,'outcome','чат/1','f87fbae72113ca34','373787d15be8','{"outcome": "refused", "exit_code": "126", "message": "rejected by first: it''s not ours", "ticket": "e8b48f0807c9", "salt": "9bebabaae3c328f4a68b27961b412028", "seal": "d93970846187b0b97d2485176ae6d22d5da318599a2d2c1547bf17eecefc54c5"}','59f0b940692901a630b05f14ace3911054bdb4e9e23d7faf0b06388dae89b8d9',0);
INSERT INTO "audit_records" VALUES('default',12,1.79861787280588603021e+09,'changes','staged','','','{"outcome": "proposed", "key": "first", "ticket": "ad5e628faf16", "seal": "b3af4a64f1e6ca962eb093252563f165fcde9760d119d56e61931837d4c09a7f"}','5b2583ac204c728c23d39df62aa380450b4a19e3fa1f0a5673e496525bf6e6e8',0);
INSERT INTO "audit_records" VALUES('default',13,1.7986178728167889118e+09,'decision','staged','','','{"ticket": "ad5e628faf16", "decision": "approved", "decider": "first", "digest": "9db1ffca89036e9272c002341e3f3175afe462d3bce83873b792647029a61bf0", "salt": "4e86b5cfe4d11e7146470674f3030b4e", "seal": "8b1abb1f4613c9b762d7f9991c955fade142c58efca33db2cf4f2aa8909fe61b"}','1f55c5acaa3ebb52602c1199d4ebc600eee11ae8e2b6098ddb48039116584617',0);
INSERT INTO "audit_records" VALUES('default',14,1798617872.77366,'verdict','staged','446396d339935f30','caf536a15c2e','{"action": "command", "command": "mkdir tree; echo 1 > tree/old; echo 2 > gone", "lease": "d3707463eb8a74f9", "decision": "allow", "class": "P2", "rule": "mkdir.create", "words": "mkdir tree", "salt": "375f6c725131a949c3d2432ab431982c", "seal": "92b33dba2ba9c45bb3996b48a65fe9e05e086af69cf1513fad8dee6238f24188"}','144c53bbafb462b643262ed5cdaf5cf9c3f90f2d7f9210276853f2e9414ba979',0);
INSERT INTO "audit_records" VALUES('default',15,1798617872.78796,'outcome','staged','446396d339935f30','caf536a15c2e','{"outcome": "exited", "exit_code": "0", "seal": "ac7bdf4ab194bea588b6826002d8f60b72bc5a6c9c8d9f6a71ab3d82782cf5ab"}','df91e1a4524b535aecdcec85b077476c3fadb652cd38ff30635434424aa6aba6',0);
INSERT INTO "audit_records" VALUES('default',16,1.79861787492303395272e+09,'stop','staged','446396d339935f30','','{"reason": "it was stopped", "salt": "5c862c6ea17edcf3d81d8c1385588dbc", "seal": "e613fcd32297eba62aad2b12d530f355239bc93ef4f3f77bb92e8a62d9121681"}','03297afc4d37d75ed889d1a129ac08159a8f61f0006d37a9ef3fe2de90340a26',0);
INSERT INTO "audit_records" VALUES('default',17,1.79861787522456598284e+09,'changes','staged','','','{"outcome": "applied", "ticket": "ad5e628faf16", "seal": "14b5f3a99b87c8dc6a1f922b8e20a4362502d17ee3b2343f99ccecd50b4aa251"}','fcd1bb701871396554fcd7486794cbb4987a16639164cb122a9d7a46a5d0695a',0);
INSERT INTO "audit_records" VALUES('default',18,1.79861787523643207546e+09,'verdict','staged','446396d339935f30','3446f363d28a','{"action": "command", "command": "echo 3 > new; ln -s new link; rm gone", "lease": "d3707463eb8a74f9", "decision": "allow", "class": "P2", "rule": "redirect.create", "words": "echo 3 > new", "salt": "944a7f8fec5ed0c82645d99249b49f6b", "seal": "db18c2283c6109a41b6a1fbff4cf6f649ec506fccfe1ca17ea838ffcd48dde02"}','cfa389d4e1262d40b096ed1b82eb932b5f14211091351db39ccdf2cd3e0440fd',0);
INSERT INTO "audit_records" VALUES('default',19,1798617875.24964,'outcome','staged','446396d339935f30','3446f363d28a','{"outcome": "exited", "exit_code": "0", "seal": "8d56a11a42634b390ad33841cbead95a6f950bb894c46179f97d12c5d83f592c"}','263353f33e2445ea259ed2015ad767cd7ed4ec5dc17e282f07ae4ed1b71548f9',0);
INSERT INTO "audit_records" VALUES('default',20,1798617875.33484,'stop','staged','446396d339935f30','','{"reason": "its last lease was revoked", "salt": "3ccad122818e8bfbdce9eba147fc1cf0", "seal": "b5cc4ca02f374e70791baddad7d6e8fa166aa1c5dccb3dc8d60c7d82e6c00c4e"}','041fd399fcbb8f19020d2e8e583588865a692bbf57b8d5d14cd43afd122b9cff',0);
INSERT INTO "audit_records" VALUES('default',21,1.79861787544131588936e+09,'verdict','running','a6110c0c81636652','3a2ab42aee1c','{"action": "command", "command": "rm -f absent", "lease": "1a31cd8442908dfa", "decision": "ask", "class": "P1", "rule": "rm.delete-missing", "words": "rm -f absent", "ticket": "5ad6ec458690", "salt": "22e92a8dc8c3a7beeee2949042232bb7", "seal": "ae5d283f679e872300a7b6c6eceb0ce50a6627d001f53a61f3faab21f35a8412"}','da6b799e5e8705a9d131ffabb823d9cf5dc54c5177fe723ab0d54a1017cd39aa',0);
INSERT INTO "audit_records" VALUES('default',22,1.79861787557114601128e+09,'stop','stopped','156380b9d7415b0d','','{"reason": "it was stopped", "salt": "77d75890d04e04e319c16f5599303e89", "seal": "13bac1b7781c43d4536fefd1e9f3a9be8d02a79459b50a686eef5a5e749863ca"}','c2065716c1f01575f128a3698ae012b4dfa43e25433c8849816d3d402976c62f',0);
INSERT INTO "audit_records" VALUES('default',23,1.79861787572726202011e+09,'verdict','erased','5ecc3464294b244d','47dc23bd42b0','{"action": "command", "decision": "ask", "class": "P1", "ticket": "c8f37d6f1851", "seal": "79de11bdc8957c6765e7a965c74614cbdb396aa2b338e96727e7746053370c0b"}','8abfc159a4ee9bf3241a11abd1a3987dd531297a710a3f0ed4512cb584afb6ed',1);
INSERT INTO "audit_records" VALUES('default',24,1.79861787574672293658e+09,'decision','erased','5ecc3464294b244d','47dc23bd42b0','{"ticket": "c8f37d6f1851", "decision": "rejected", "decider": "first", "seal": "8aae8c7257748eb58be9fd3014f523336f81e62877c93eda5162713486e4330d"}','d0d85537465fe5a50c1c3290c9d10f63d304d85f35717813b347b52bc36fc25e',1);
INSERT INTO "audit_records" VALUES('default',25,1.7986178757830429077e+09,'outcome','erased','5ecc3464294b244d','47dc23bd42b0','{"outcome": "refused", "exit_code": "126", "ticket": "c8f37d6f1851", "seal": "362133fe9a778ee154f56ea9b4e9c4c7829d7b6677f2009e29ac5c8294ae64e3"}','ddcd91648daaa641899600ae7bd0877f46115167113ef0fc61d3cce8bf34b51f',1);
INSERT INTO "audit_records" VALUES('default',26,1.79861787584264397627e+09,'stop','erased','5ecc3464294b244d','','{"seal": "6ea19ae85fdf71b01f2f771d7d6a4ecbb959fefdc5485c035ea5d2f9e5728e33"}','3c77cc0c5775d214625c036b5ed972e329e9260391cfab2d9e2aee49c74c9887',1);
INSERT INTO "audit_records" VALUES('default',27,1.79861787586356306075e+09,'erasure','erased','','','{"key": "first", "seal": "3e38f49b84d8c38c53d83869bea1345974e9c56afc88f562129e77de193f2152"}','d97c2a6e0ce04c2810f5634217661af4f1f600b8033fe980a1fb1bd4e14cba33',0);
INSERT INTO "audit_records" VALUES('default',28,1.7986178761190431118e+09,'task_resolved','чат/1','','','{"task_id": "6b34bb14fd68fe3565d3", "decider": "first", "on_behalf_of": "@operator:example.org", "seal": "c64fef94ab071f1ed88c33f648bf5c86f2e978249d832bb4089e357f573a9ef1"}','59a2d139518d02217bf39d1252f2cccb1333e9409f716b449b2f8f153a1cf486',0);
INSERT INTO "audit_records" VALUES('default',29,1798617876.12843,'task_failed','чат/1','','','{"task_id": "6b34bb146cd2a7cfdc59", "decider": "first", "seal": "f8c1adda5dda9d11adc0f33ae10ee4878f888829ba1deeeab784bf66e963a3f9"}','fee187a3abbee19d2bad81eb7fd1bc8883ed8512fdec6892be5b02eb937c3a6d',0);
INSERT INTO "audit_records" VALUES('default',30,1.79861787614734792714e+09,'task_claimed','чат/1','','','{"task_id": "6b34bb143f981317af25", "decider": "first", "seal": "2e3deaa4a97346a9b6aecd31d23eb6b69057c28dfc334d97b7fb3d08fd916513"}','3ec817ef5d5d014c7609b1e26ba6a63ce31e1df6f20aae86f6e9e760164ccbbf',0);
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
INSERT INTO "chats" VALUES('default','чат/1','05d7b81071fdd640',NULL,NULL);
INSERT INTO "chats" VALUES('default','staged','8b0f56ded78d0292',1.79861787533905577657e+09,'');
INSERT INTO "chats" VALUES('default','running','61bd4340ba3763a1',NULL,NULL);
INSERT INTO "chats" VALUES('default','stopped','84e97afcee660b1a',NULL,NULL);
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
INSERT INTO "erasures" VALUES('5fa0a310e0aa206a','default','erased','first','[]','["c8f37d6f1851"]',27,1.79861787586356306075e+09,1);
CREATE TABLE installation (
	id TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "installation" VALUES('f7d8344a');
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
INSERT INTO "leases" VALUES('007b92d40071a6e9','f87fbae72113ca34','2a7999e913fb3ad7','ec9218d0de3d76343c6f83f2781085cfec193511f78d7b6862596a78781d44a4','["EXECUTE", "READ", "WRITE"]',900.0,1.79861787082225179669e+09,1.79861787261650919915e+09,'20469703038441219d5471e2228b984a',1,'','@user:example.org');
INSERT INTO "leases" VALUES('d3707463eb8a74f9','446396d339935f30','2a7999e913fb3ad7','8188ddc4427f3a478760f535f65c8f2a2567ab4d74c62ebd00227a50931029b1','["EXECUTE", "READ", "WRITE"]',900.0,1.79861787263212394719e+09,1.79861787525413417817e+09,'06e8df159726a78efceffad9603029a4',1,'','');
INSERT INTO "leases" VALUES('1a31cd8442908dfa','a6110c0c81636652','2a7999e913fb3ad7','ec19e14f421b476de3fb00e213890760bd5087ea03aa02acbb32e4f6080de1ce','["EXECUTE", "READ", "WRITE"]',900.0,1.79861787534813213343e+09,1.7986187753481321335e+09,'776634e7b992816a71629ab9da1c0a4a',0,'','');
INSERT INTO "leases" VALUES('82157d11131d6290','156380b9d7415b0d','2a7999e913fb3ad7','4a19752f29e834a6d62fb0137444ae235fe768ee1c2ca5fa28dbf3b169fc50a8','["EXECUTE", "READ", "WRITE"]',900.0,1.79861787545741963383e+09,1.79861877545741963386e+09,'064f95776504552d4636c9696074c542',0,'','');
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
INSERT INTO "sandboxes" VALUES(1,'f87fbae72113ca34','default','чат/1','helper','05d7b81071fdd640','{"policy": {"profile": "default", "isolation": 1, "backend": "process", "images": [], "read_only": ["/usr/share"], "read_write": [], "copy_on_write": [], "denied": ["/workspace/.env"], "staged": false, "workspace_path": 1, "checkpoints": 1, "review": 1, "writable_root": false, "home": 1, "network": 2, "allow": ["*.example.com:443"], "upstreams": [], "unlisted": 1, "public_ports": false, "tools": ["read", "shell"], "entrypoint": {"argv": ["sleep", "3000"], "port": 0, "ready_timeout": 30.0}, "commands": 2, "rules": [{"match": "git push", "decision": 1}], "on_expiry": 1}, "workspace": "", "host_paths": {"/usr/share": "/usr/share"}}','RUNNING','','unix:///var/lib/sandward/run/f7d8344a/f87fbae72113ca34/agent.sock',1.79861787082222390182e+09,1.79861787082222390182e+09,1.79922267082222390177e+09,NULL,NULL,'','e7c7e8cf',2,2,'{}',NULL,NULL,'["@user:example.org"]');
INSERT INTO "sandboxes" VALUES(2,'446396d339935f30','default','staged','','8b0f56ded78d0292','{"policy": {"profile": "default", "isolation": 1, "backend": "process", "images": [], "read_only": [], "read_write": [], "copy_on_write": [], "denied": [], "staged": true, "workspace_path": 1, "checkpoints": 1, "review": 1, "writable_root": false, "home": 1, "network": 1, "allow": [], "upstreams": [], "unlisted": 1, "public_ports": false, "commands": 2, "rules": [], "on_expiry": 1}, "workspace": "", "host_paths": {}}','DELETED','its last lease was revoked','',1.79861787263210654258e+09,1.79861787263210654258e+09,1.79922267263210654253e+09,1.79861787533905577657e+09,NULL,'','e7c7e8cf',2,8,'{}',NULL,NULL,'[]');
INSERT INTO "sandboxes" VALUES(3,'a6110c0c81636652','default','running','','61bd4340ba3763a1','{"policy": {"profile": "default", "isolation": 1, "backend": "process", "images": [], "read_only": [], "read_write": [], "copy_on_write": [], "denied": [], "staged": false, "workspace_path": 1, "checkpoints": 1, "review": 1, "writable_root": false, "home": 1, "network": 1, "allow": [], "upstreams": [], "unlisted": 1, "public_ports": false, "commands": 2, "rules": [], "on_expiry": 1}, "workspace": "", "host_paths": {}}','RUNNING','','unix:///var/lib/sandward/run/f7d8344a/a6110c0c81636652/agent.sock',1.79861787534811568261e+09,1.7986187753481321335e+09,1.79922267534811568256e+09,NULL,NULL,'','e7c7e8cf',1,1,'{}',NULL,NULL,'[]');
INSERT INTO "sandboxes" VALUES(4,'156380b9d7415b0d','default','stopped','','84e97afcee660b1a','{"policy": {"profile": "default", "isolation": 1, "backend": "process", "images": [], "read_only": [], "read_write": [], "copy_on_write": [], "denied": [], "staged": false, "workspace_path": 1, "checkpoints": 1, "review": 1, "writable_root": false, "home": 1, "network": 1, "allow": [], "upstreams": [], "unlisted": 1, "public_ports": false, "commands": 2, "rules": [], "on_expiry": 1}, "workspace": "", "host_paths": {}}','STOPPED','','',1.79861787545740437507e+09,1.79861877545741963386e+09,1.79922267545740437503e+09,NULL,NULL,'','e7c7e8cf',1,3,'{}',NULL,NULL,'[]');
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
INSERT INTO "task_transitions" VALUES('default',1,'6b34bb132dff80a6d525','INIT',0);
INSERT INTO "task_transitions" VALUES('default',2,'6b34bb132dff80a6d525','AGENT_A_WORKING',0);
INSERT INTO "task_transitions" VALUES('default',3,'6b34bb14fd68fe3565d3','INIT',0);
INSERT INTO "task_transitions" VALUES('default',4,'6b34bb14fd68fe3565d3','AGENT_A_WORKING',0);
INSERT INTO "task_transitions" VALUES('default',5,'6b34bb132dff80a6d525','COMPLETED',0);
INSERT INTO "task_transitions" VALUES('default',6,'6b34bb14fd68fe3565d3','HUMAN_WORKING',0);
INSERT INTO "task_transitions" VALUES('default',7,'6b34bb146cd2a7cfdc59','INIT',0);
INSERT INTO "task_transitions" VALUES('default',8,'6b34bb146cd2a7cfdc59','AGENT_A_WORKING',0);
INSERT INTO "task_transitions" VALUES('default',9,'6b34bb14d4cfacca189b','INIT',0);
INSERT INTO "task_transitions" VALUES('default',10,'6b34bb14d4cfacca189b','AGENT_A_WORKING',0);
INSERT INTO "task_transitions" VALUES('default',11,'6b34bb146cd2a7cfdc59','HUMAN_WORKING',0);
INSERT INTO "task_transitions" VALUES('default',12,'6b34bb143f981317af25','INIT',0);
INSERT INTO "task_transitions" VALUES('default',13,'6b34bb143f981317af25','AGENT_A_WORKING',0);
INSERT INTO "task_transitions" VALUES('default',14,'6b34bb14d4cfacca189b','HUMAN_WORKING',0);
INSERT INTO "task_transitions" VALUES('default',15,'6b34bb143f981317af25','HUMAN_WORKING',0);
INSERT INTO "task_transitions" VALUES('default',16,'6b34bb14fd68fe3565d3','COMPLETED',0);
INSERT INTO "task_transitions" VALUES('default',17,'6b34bb146cd2a7cfdc59','FAILED',0);
INSERT INTO "task_transitions" VALUES('default',18,'6b34bb14d4cfacca189b','CANCELLED',0);
INSERT INTO "task_transitions" VALUES('default',19,'6b34bb143f981317af25','HUMAN_WORKING',0);
INSERT INTO "task_transitions" VALUES('default',20,'6b34bb143f981317af25','HUMAN_WORKING',0);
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
INSERT INTO "tasks" VALUES(1,'6b34bb132dff80a6d525','default','чат/1','{''add'': [2, 3]}','COMPLETED','',1,NULL,0,0,3,1.79861787596831583981e+09,1.79861787601111721996e+09,'{"id":"6b34bb132dff80a6d525","tenant":"default","input":{"add":[2,3]},"chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798617875.9683158,"update_time":1798617876.0111172,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"{''add'': [2, 3]}","request_digest":"eeefa1c8673afa65a3e282948e726f8c60d059319f40a5eaa8679843efebc2ac","trace_parent":"","human_timeout":null,"state":4,"stage":0,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798617875.9801946,"end_time":1798617876.0111172,"error":"","context":{}}],"result":{"sum":5},"reason":"","claimant":"","on_behalf_of":"","requester":"","messages":[],"files":[],"hand_backs":0,"stage_time":1798617875.9683158,"progress":null,"due_time":null,"claimed":false,"fence":3,"transitions":[]}');
INSERT INTO "tasks" VALUES(2,'6b34bb14fd68fe3565d3','default','чат/1','a','COMPLETED','',2,NULL,0,0,4,1.79861787600150036816e+09,1.7986178761190431118e+09,'{"id":"6b34bb14fd68fe3565d3","tenant":"default","input":"a","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798617876.0015004,"update_time":1798617876.119043,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"a","request_digest":"95e464066af3b6d859b6826bfa56aade72e94b9279d744fd86df0ab98be0098e","trace_parent":"","human_timeout":null,"state":4,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798617876.0020156,"end_time":1798617876.0202832,"error":"not arithmetic","context":{"tried":["adding"]}},{"agent":"human","number":1,"start_time":1798617876.0202832,"end_time":1798617876.119043,"error":"","context":{"operator":"first","on_behalf_of":"@operator:example.org"}}],"result":{"text":"done by hand"},"reason":"","claimant":"first","on_behalf_of":"@operator:example.org","requester":"","messages":[],"files":[],"hand_backs":0,"stage_time":1798617876.0202832,"progress":null,"due_time":null,"claimed":false,"fence":4,"transitions":[]}');
INSERT INTO "tasks" VALUES(3,'6b34bb146cd2a7cfdc59','default','чат/1','b','FAILED','',1,NULL,0,0,4,1.79861787602688598637e+09,1.79861787612843060488e+09,'{"id":"6b34bb146cd2a7cfdc59","tenant":"default","input":"b","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798617876.026886,"update_time":1798617876.1284306,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"b","request_digest":"d90c50f71ab481a2d87beeeee5ad41f70634059f3fc60e1e11606832b5c407de","trace_parent":"","human_timeout":null,"state":5,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798617876.0296574,"end_time":1798617876.042738,"error":"not arithmetic","context":{"tried":["adding"]}},{"agent":"human","number":1,"start_time":1798617876.042738,"end_time":1798617876.1284306,"error":"nobody could","context":{"operator":"first"}}],"result":null,"reason":"nobody could","claimant":"first","on_behalf_of":"","requester":"","messages":[],"files":[],"hand_backs":0,"stage_time":1798617876.042738,"progress":null,"due_time":null,"claimed":false,"fence":4,"transitions":[]}');
INSERT INTO "tasks" VALUES(4,'6b34bb14d4cfacca189b','default','чат/1','c','CANCELLED','',2,NULL,0,0,4,1.79861787603489971156e+09,1.79861787613512516016e+09,'{"id":"6b34bb14d4cfacca189b","tenant":"default","input":"c","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798617876.0348997,"update_time":1798617876.1351252,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"c","request_digest":"ee3e5ce4ace632aa47f7d6ad2af10dd0faf7e03ccd4ef4acfbd9e61b63b63283","trace_parent":"","human_timeout":null,"state":6,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798617876.041019,"end_time":1798617876.055069,"error":"not arithmetic","context":{"tried":["adding"]}}],"result":null,"reason":"cancelled by first: no longer wanted","claimant":"","on_behalf_of":"","requester":"","messages":[],"files":[],"hand_backs":0,"stage_time":1798617876.055069,"progress":null,"due_time":null,"claimed":false,"fence":4,"transitions":[]}');
INSERT INTO "tasks" VALUES(5,'6b34bb143f981317af25','default','чат/1','d','HUMAN_WORKING','',3,NULL,0,0,5,1.79861787604998421673e+09,NULL,'{"id":"6b34bb143f981317af25","tenant":"default","input":"d","chain":"default","stages":[{"agent":"a","max_attempts":3}],"create_time":1798617876.0499842,"update_time":1798617876.1473477,"chat_id":"чат/1","agent_id":"","profile":"","request_id":"d","request_digest":"315c94427aefa22c9f327522123face45a4c6152d76e6bd7d63a7077e792a2ab","trace_parent":"","human_timeout":null,"state":3,"stage":1,"attempt":1,"history":[{"agent":"a","number":1,"start_time":1798617876.055428,"end_time":1798617876.078929,"error":"not arithmetic","context":{"tried":["adding"]}}],"result":null,"reason":"","claimant":"first","on_behalf_of":"","requester":"","messages":[{"text":"any news?","create_time":1798617876.1394815,"request_id":"","kind":1,"file_ids":[],"sender":"first","on_behalf_of":""}],"files":[],"hand_backs":0,"stage_time":1798617876.078929,"progress":null,"due_time":null,"claimed":false,"fence":5,"transitions":[]}');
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
INSERT INTO "tickets" VALUES(1,'cfd2af0c9158','default','чат/1','f87fbae72113ca34','f94e7c0e07516ad311e25c46bcd8bfbf','1b087afea4ad','1f8f348b0311df0b52f9c6ac5aed1456f14c464998bb06900d5ec14f78ac01e0','rm.delete-missing','{"actionId": "1b087afea4ad", "command": "rm -f absent", "cwd": "/workspace", "verdict": {"decision": "DECISION_ASK", "finding": {"risk": "RISK_P1", "rule": "rm.delete-missing", "reason": "deletes /workspace/absent, which isn''t there yet", "words": "rm -f absent"}, "wall": "WALL_GATE"}, "digest": "1f8f348b0311df0b52f9c6ac5aed1456f14c464998bb06900d5ec14f78ac01e0"}',1.79861787245632767672e+09,1.79862147245632767681e+09,1.79861793254091930391e+09,'APPROVED',1.7986178724843225479e+09,'first','@operator:example.org','fine',1,0,7,'["@user:example.org"]');
INSERT INTO "tickets" VALUES(2,'e8b48f0807c9','default','чат/1','f87fbae72113ca34','f94e7c0e07516ad311e25c46bcd8bfbf','373787d15be8','da4cd4c4f427da85641b373923bb9b225449ca97880a49cba8c3eacaae0e7caf','kill','{"actionId": "373787d15be8", "command": "kill 99999", "cwd": "/workspace", "verdict": {"decision": "DECISION_ASK", "finding": {"risk": "RISK_P1", "rule": "kill", "reason": "signals a process", "words": "kill 99999"}, "wall": "WALL_GATE"}, "digest": "da4cd4c4f427da85641b373923bb9b225449ca97880a49cba8c3eacaae0e7caf"}',1.79861787255601334573e+09,1.79862147255601334573e+09,1.79861793258388853074e+09,'REJECTED',1.79861787258388853075e+09,'first','','it''s not ours',0,0,10,'["@user:example.org"]');
INSERT INTO "tickets" VALUES(3,'ad5e628faf16','default','staged','','','','9db1ffca89036e9272c002341e3f3175afe462d3bce83873b792647029a61bf0','','{"changes": {"digest": "9db1ffca89036e9272c002341e3f3175afe462d3bce83873b792647029a61bf0", "added": 3, "sizeBytes": "4", "changes": [{"path": "gone", "kind": "KIND_ADDED", "newMode": 33188, "sizeBytes": "2", "diff": "@@ -0,0 +1 @@\n+2\n"}, {"path": "tree", "kind": "KIND_ADDED", "newMode": 16877}, {"path": "tree/old", "kind": "KIND_ADDED", "newMode": 33188, "sizeBytes": "2", "diff": "@@ -0,0 +1 @@\n+1\n"}], "restarts": true, "applied": true, "problem": ""}, "paths": [], "exclude": [], "include_ignored": false, "merge": false, "branch": "", "restart": "446396d339935f30", "in_place": false}',1.79861787280240535734e+09,1.7986214728024053573e+09,1.79862153281678915027e+09,'APPROVED',1.7986178728167891502e+09,'first','','',0,0,17,'[]');
INSERT INTO "tickets" VALUES(4,'5ad6ec458690','default','running','a6110c0c81636652','72e1eb4eaaa0bde5bbed56cb0e4628a2','3a2ab42aee1c','8224f33e7134b9867d139d22178798cff38cb5f821d6daa7bfe3e660f1cd8525','rm.delete-missing','{"actionId": "3a2ab42aee1c", "command": "rm -f absent", "cwd": "/workspace", "verdict": {"decision": "DECISION_ASK", "finding": {"risk": "RISK_P1", "rule": "rm.delete-missing", "reason": "deletes /workspace/absent, which isn''t there yet", "words": "rm -f absent"}, "wall": "WALL_GATE"}, "digest": "8224f33e7134b9867d139d22178798cff38cb5f821d6daa7bfe3e660f1cd8525"}',1.79861787544421100615e+09,1.79862147544421100611e+09,1.79862153544421100618e+09,'PENDING',NULL,'','','',0,0,21,'[]');
INSERT INTO "tickets" VALUES(5,'c8f37d6f1851','default','erased','5ecc3464294b244d','292efb302a225f123dc4012d0f004a6a','47dc23bd42b0','','','{}',1.79861787573242235178e+09,1.79862147573242235187e+09,1.7986179357467231751e+09,'REJECTED',1.79861787574672317502e+09,'first','','',0,0,24,'[]');
CREATE UNIQUE INDEX one_active_key_for_a_name ON api_keys (tenant, name) WHERE revoke_time IS NULL;
CREATE INDEX ix_chats_idle_since ON chats (idle_since);
CREATE INDEX ix_chats_staged_folder ON chats (staged_folder);
CREATE INDEX sandboxes_by_age ON sandboxes (tenant, create_time);
CREATE INDEX sandboxes_by_chat ON sandboxes (tenant, chat_id, position);
CREATE INDEX sandboxes_by_expiry ON sandboxes (end_time, expire_time);
CREATE UNIQUE INDEX one_live_sandbox_for_a_chat ON sandboxes (tenant, chat_id) WHERE end_time IS NULL;
CREATE INDEX ix_leases_sandbox_id ON leases (sandbox_id);
CREATE INDEX leases_by_key ON leases (key_id, expire_time);
CREATE INDEX tickets_by_revision ON tickets (tenant, revision);
CREATE INDEX ix_tickets_undelivered ON tickets (undelivered);
CREATE INDEX tickets_by_expiry ON tickets (state, expire_time);
CREATE INDEX ix_tickets_sandbox_id ON tickets (sandbox_id);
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
CREATE INDEX erasures_by_chat ON erasures (finished, tenant, chat_id);
CREATE INDEX erasures_by_sequence ON erasures (tenant, sequence);
COMMIT;

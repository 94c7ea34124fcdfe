SELECT pg_catalog.set_config('search_path', '', false);
CREATE TABLE public.agents (
    name text NOT NULL,
    node text NOT NULL,
    epoch bigint NOT NULL,
    body text NOT NULL,
    private text NOT NULL
);
CREATE TABLE public.approvals (
    id text NOT NULL,
    seq bigint NOT NULL,
    version bigint NOT NULL,
    node text NOT NULL,
    epoch bigint NOT NULL,
    caller_id text NOT NULL,
    binding text NOT NULL,
    state text NOT NULL,
    is_open bigint NOT NULL,
    due_at bigint,
    body text NOT NULL,
    private text NOT NULL
);
CREATE TABLE public.audit (
    seq bigint NOT NULL,
    at bigint NOT NULL,
    actor text NOT NULL,
    action text NOT NULL,
    subject text NOT NULL,
    detail text NOT NULL,
    hash text NOT NULL
);
CREATE TABLE public.counter (
    audit_seq bigint NOT NULL,
    audit_hash text NOT NULL,
    event_seq bigint DEFAULT 0 NOT NULL,
    keys_seq bigint DEFAULT 0 NOT NULL,
    prps_seq bigint DEFAULT 0 NOT NULL
);
CREATE TABLE public.events (
    seq bigint NOT NULL,
    kind text NOT NULL,
    data text NOT NULL
);
CREATE TABLE public.grants (
    id text NOT NULL,
    caller_id text NOT NULL,
    action text NOT NULL,
    expires_at bigint NOT NULL,
    body text NOT NULL
);
CREATE TABLE public.key_tokens (
    hash text NOT NULL,
    key_id text NOT NULL,
    node text,
    expires_at bigint,
    is_common bigint DEFAULT 0 NOT NULL
);
CREATE TABLE public.keys (
    id text NOT NULL,
    name text NOT NULL,
    scopes text NOT NULL,
    rate bigint,
    created_at bigint NOT NULL,
    revoked_at bigint,
    device text,
    terms text DEFAULT '{}'::text NOT NULL
);
CREATE TABLE public.messages (
    id text NOT NULL,
    seq bigint NOT NULL,
    agent text NOT NULL,
    caller_id text NOT NULL,
    state text NOT NULL,
    request text,
    digest text NOT NULL,
    closed_at bigint,
    body text NOT NULL
);
CREATE TABLE public.migrations (
    version bigint NOT NULL
);
CREATE TABLE public.nodes (
    id text NOT NULL,
    epoch bigint NOT NULL,
    started_at bigint NOT NULL,
    url text DEFAULT ''::text NOT NULL,
    lease_until bigint DEFAULT 0 NOT NULL,
    retired_at bigint,
    last_change text DEFAULT ''::text NOT NULL
);
CREATE TABLE public.notifications (
    id text NOT NULL,
    target text NOT NULL,
    created_at bigint NOT NULL,
    payload text NOT NULL,
    attempts bigint NOT NULL,
    due_at bigint,
    error text NOT NULL
);
CREATE TABLE public.pairings (
    hash text NOT NULL,
    name text,
    scopes text NOT NULL,
    created_by text NOT NULL,
    expires_at bigint NOT NULL
);
CREATE TABLE public.prp_files (
    path text NOT NULL,
    digest text NOT NULL,
    heading text NOT NULL,
    gone bigint NOT NULL,
    body text NOT NULL
);
CREATE TABLE public.prp_folders (
    path text NOT NULL
);
CREATE TABLE public.prp_routings (
    id text NOT NULL,
    node text NOT NULL,
    epoch bigint NOT NULL,
    path text NOT NULL,
    body text NOT NULL
);
CREATE TABLE public.run_logs (
    run_id text NOT NULL,
    first bigint NOT NULL,
    after bigint NOT NULL,
    data bytea NOT NULL
);
CREATE TABLE public.runs (
    id text NOT NULL,
    seq bigint NOT NULL,
    node text NOT NULL,
    epoch bigint NOT NULL,
    caller_id text NOT NULL,
    state text NOT NULL,
    log_bytes bigint NOT NULL,
    finished_at bigint,
    body text NOT NULL
);
CREATE TABLE public.settings (
    name text NOT NULL,
    value text NOT NULL
);
COPY public.agents (name, node, epoch, body, private) FROM stdin;
dev	r11zvkdjsrzgkyvy	1	{"activity":null,"cpu_seconds":null,"error":null,"id":"dev","implementation":"puppet 1","last_activity":"2026-12-31T23:50:34.740403895Z","last_turn":{"error":null,"message_id":"an8md7ayttyp1msb","seconds":0.057334486},"memory_bytes":null,"message_id":null,"node":"r11zvkdjsrzgkyvy","peak_memory_bytes":null,"pid":null,"queued":0,"retry_at":null,"role":null,"run_id":"1w59wfmt6nkyjcv3","state":"offline","stderr":null,"task":null,"tokens":null,"turns":{"done":1,"failed":0,"longest_seconds":0.057334486,"total_seconds":0.057334486},"unreachable":false}	{"caller":null,"ending":null,"failed_at":null,"failed_turns":0,"failures":0,"interruption":null,"newest":1,"wanted":false}
\.
COPY public.approvals (id, seq, version, node, epoch, caller_id, binding, state, is_open, due_at, body, private) FROM stdin;
p2dmh7hxsbjtd233	7	4	r11zvkdjsrzgkyvy	1	be9zp0shzp4540t9	ed3694790040134ef2dc4264dee0595e6baa644b0bc3afd5a3dd5d0d3e703307	approved	1	2114121034727	{"id":"p2dmh7hxsbjtd233","state":"approved","use":"finished","action":"agent:execute","caller":"agent:dev","arguments":{"agent":"dev","title":"make","command":"make","cwd":"/tmp/.tmpUcbYok","paths":[],"raw":{"kind":"execute","title":"make","toolCallId":"t0"}},"final_arguments":null,"rule":null,"diff":null,"run_id":null,"notes":"once","error":null,"decided_by":"admin","created_at":"2026-12-31T23:50:34.695515446Z","decided_at":"2026-12-31T23:50:34.712536013Z","expires_at":"2036-12-28T23:50:34.727843614Z"}	{"caller":{"id":"be9zp0shzp4540t9","name":"agent:dev","scopes":["tools","messages","prps"],"reach":{"servers":null,"runners":null}},"binding":"ed3694790040134ef2dc4264dee0595e6baa644b0bc3afd5a3dd5d0d3e703307","open":true,"by_agent":true,"annotations":null,"job":null,"result":null,"allow_for":null,"settled":false}
6f2g8gt9qj45z3gs	24	3	r11zvkdjsrzgkyvy	1	p46fd1zyf9h8908z	7b874a7279711ea5f1114e57a7250a87d69d4db49442b2743d42dc7b09192bc6	rejected	0	2114121034997	{"id":"6f2g8gt9qj45z3gs","state":"rejected","use":"unused","action":"run:default","caller":"admin","arguments":{"command":"echo held","cwd":"/tmp/.tmpUcbYok","env":{},"stdin":false},"final_arguments":null,"rule":{"number":1,"on":"run:*","when":"args.command.contains(\\"held\\")"},"diff":null,"run_id":"551bz82ssbmnsrqb","notes":"no","error":null,"decided_by":"admin","created_at":"2026-12-31T23:50:34.975518228Z","decided_at":"2026-12-31T23:50:34.997383399Z","expires_at":"2036-12-28T23:50:34.997383649Z"}	{"caller":{"id":"p46fd1zyf9h8908z","name":"admin","scopes":["tools","read","metrics","run","approve","agents","messages","prps","admin"],"reach":{"servers":null,"runners":null}},"binding":"7b874a7279711ea5f1114e57a7250a87d69d4db49442b2743d42dc7b09192bc6","open":false,"by_agent":false,"annotations":null,"job":null,"result":null,"allow_for":null,"settled":false}
naq5aba2xjssw9ap	28	4	r11zvkdjsrzgkyvy	1	p46fd1zyf9h8908z	7b874a7279711ea5f1114e57a7250a87d69d4db49442b2743d42dc7b09192bc6	modified	0	2114121035067	{"id":"naq5aba2xjssw9ap","state":"modified","use":"finished","action":"run:default","caller":"admin","arguments":{"command":"echo held","cwd":"/tmp/.tmpUcbYok","env":{},"stdin":false},"final_arguments":{"command":"echo edited","cwd":"/tmp/.tmpUcbYok","env":{},"stdin":false},"rule":{"number":1,"on":"run:*","when":"args.command.contains(\\"held\\")"},"diff":null,"run_id":"8fm3j3a788kwrwyf","notes":null,"error":null,"decided_by":"admin","created_at":"2026-12-31T23:50:35.026295886Z","decided_at":"2026-12-31T23:50:35.047300246Z","expires_at":"2036-12-28T23:50:35.067722728Z"}	{"caller":{"id":"p46fd1zyf9h8908z","name":"admin","scopes":["tools","read","metrics","run","approve","agents","messages","prps","admin"],"reach":{"servers":null,"runners":null}},"binding":"7b874a7279711ea5f1114e57a7250a87d69d4db49442b2743d42dc7b09192bc6","open":false,"by_agent":false,"annotations":null,"job":null,"result":null,"allow_for":null,"settled":false}
qe9frez3s9mh1wrh	36	1	r11zvkdjsrzgkyvy	1	p46fd1zyf9h8908z	b2c202161cef33d9210e5b7835e04412608b5dffb9e544d2d5ab8f324f906388	pending	1	2114121035097	{"id":"qe9frez3s9mh1wrh","state":"pending","use":"unused","action":"run:default","caller":"admin","arguments":{"command":"echo held to the end","cwd":"/","env":{},"stdin":false},"final_arguments":null,"rule":{"number":1,"on":"run:*","when":"args.command.contains(\\"held\\")"},"diff":null,"run_id":"0tspt7ee06tkfnt0","notes":null,"error":null,"decided_by":null,"created_at":"2026-12-31T23:50:35.097641037Z","decided_at":null,"expires_at":"2036-12-28T23:50:35.09764307Z"}	{"caller":{"id":"p46fd1zyf9h8908z","name":"admin","scopes":["tools","read","metrics","run","approve","agents","messages","prps","admin"],"reach":{"servers":null,"runners":null}},"binding":"b2c202161cef33d9210e5b7835e04412608b5dffb9e544d2d5ab8f324f906388","open":true,"by_agent":false,"annotations":null,"job":null,"result":null,"allow_for":null,"settled":false}
\.
COPY public.audit (seq, at, actor, action, subject, detail, hash) FROM stdin;
1	1798761034563	towline	key.create	admin	{"id":"p46fd1zyf9h8908z","rate":null,"scopes":"tools read metrics run approve agents messages prps admin","terms":"{}"}	b6356158191ccf199b7f2b48a80cd5a5945ba32263417a8e4446356f7c99bdde
2	1798761034563	towline	key.create	agent	{"id":"g3d9es5wxz9vvmcn","rate":null,"scopes":"tools","terms":"{}"}	7e27e299d7c4bd9215dfe673f7771179c82d35b973a86302956078093afa4cde
3	1798761034646	towline	key.create	agent:dev	{"id":"be9zp0shzp4540t9","rate":null,"scopes":"tools messages prps","terms":"{\\"connections\\":null,\\"expires_at\\":null,\\"runners\\":null,\\"servers\\":null}"}	3e01c30f5e403d7d2f1a4964b45931212afc6f74fa8af89d1ca18a5be974d8fc
4	1798761034662	towline	run.start	1w59wfmt6nkyjcv3	{"approval":null,"command":"bash","cwd":"/tmp/.tmpUcbYok","runner":"agent:dev"}	557960cffc1533fc38b51ff8f584a47d9d407d8c5f97495c55b7f6d518d1e54c
5	1798761034696	agent:dev	approval.request	p2dmh7hxsbjtd233	{"action":"agent:execute","arguments_sha256":"89b5d010d27c7cc08d0235725b56699a8924c6eb1a80aba72f0773885118b8cb","rule":null}	42fe31e7f98e5d18423c2d334128b61eeec3492109b00b7a3a5b084198be8270
6	1798761034715	admin	approval.decide	p2dmh7hxsbjtd233	{"action":"agent:execute","allow_for":null,"arguments_sha256":"89b5d010d27c7cc08d0235725b56699a8924c6eb1a80aba72f0773885118b8cb","caller":"agent:dev","notes":"once","state":"approved"}	b83879a96470c5a7b1de5c88c68ff62ba38a6f4bd5bea2e2a3b4723556ebd6f9
7	1798761034723	agent:dev	approval.use	p2dmh7hxsbjtd233	{"action":"agent:execute"}	e2acb63c277a17f9b1e40697bd6b973d7cf0c7872fcaa3337ff15b2d5352e9ee
8	1798761034728	agent:dev	approval.end	p2dmh7hxsbjtd233	{"error":null,"use":"finished"}	6b97efe2fc1b31a59c3bb77cdd40e0bea0748e648ff45b784ad4cbf98336d7f2
9	1798761034753	admin	agent.stop	dev	{"run":"1w59wfmt6nkyjcv3"}	19b61e064f7a89bd0576a62b51aded07c4819b2da33b7002075cef717db49ad4
10	1798761034770	towline	run.end	1w59wfmt6nkyjcv3	{"exit_code":null,"reason":null,"state":"cancelled","stderr":{"bytes":0,"sha256":"e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"},"stdout":{"bytes":796,"sha256":"f848677ccfac62838dcdd26a571b1fe2b74a64bc1439225a374daab32041885a"}}	4663e1c0064b871d153e3905ffdd512c9cac62f2f269d245af033737d2c06e37
11	1798761034774	towline	key.revoke	agent:dev	{"id":"be9zp0shzp4540t9"}	402da0d9567220da1f43c05fd48b9adf9beb9ad77b9ca65d17225a5eca01446a
12	1798761034818	admin	key.create	old	{"id":"z05nwh662xmssqj5","rate":null,"scopes":"tools","terms":"{\\"connections\\":null,\\"expires_at\\":null,\\"runners\\":null,\\"servers\\":null}"}	f06bcdfb351ec7556b484ab3dfd56ba7ee28e25e22de67a0faa9c3d8c10e52ce
13	1798761034847	admin	key.revoke	old	{"id":"z05nwh662xmssqj5"}	3da2353144152fbf8a93d51f4458fcd6d230f14c8d82e2e968023988a637e22d
14	1798761034882	admin	key.create	reader	{"id":"3aq8kbm3xe26wzb9","rate":100,"scopes":"read metrics","terms":"{\\"connections\\":null,\\"expires_at\\":null,\\"runners\\":null,\\"servers\\":[\\"git\\"]}"}	10f047dc18957cdc260b44e06525665d98d5fc3c59020b412c80d412f2eaecf2
15	1798761034898	admin	run.start	ys6nxwdg4wp8wvf9	{"approval":null,"command":"printf 'out \\\\377\\\\n'; echo err >&2; exit 3","cwd":"/tmp/.tmpUcbYok","runner":"default"}	9bc16e259f7c1117ce2b49bd1c3b834f15e2cf03bc2a02fae3b2f9a5569ee21e
16	1798761034927	admin	run.end	ys6nxwdg4wp8wvf9	{"exit_code":3,"reason":null,"state":"completed","stderr":{"bytes":4,"sha256":"2ccde4875ec595757efdf23d7b1336fcd69cf0fb869310b12a0d219c52817b20"},"stdout":{"bytes":6,"sha256":"070f7949f4175a543703785d594e64fb3c5018a01edb6a9eaf956c842c23b89b"}}	24080468e9ee50fa1001423df5173a8217142745b229ded6a6efa8ac804f9b80
17	1798761034943	admin	run.start	hnpr07en01a0e3v9	{"approval":null,"command":"kill -9 $$","cwd":"/tmp/.tmpUcbYok","runner":"default"}	4895f608355788b6a3335e36c562f4feacb1e304d043c36b7de578dc5b730a0d
18	1798761034963	admin	run.end	hnpr07en01a0e3v9	{"exit_code":null,"reason":"signal","state":"failed","stderr":{"bytes":0,"sha256":"e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"},"stdout":{"bytes":0,"sha256":"e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"}}	93af779520baef262796dbcf51e8fa16723ec4748ce976308dca677936118812
19	1798761034976	admin	approval.request	6f2g8gt9qj45z3gs	{"action":"run:default","arguments_sha256":"4616b54251aa5d9c4291e84cd230e8621141e5f1341a8cd763afeea49ed002cd","rule":1}	033dd7d98fbea7b6120c188dec0adb18d9cc379f1106ab9994df1a878a76446b
20	1798761034982	admin	run.hold	551bz82ssbmnsrqb	{"approval":"6f2g8gt9qj45z3gs","command":"echo held","cwd":"/tmp/.tmpUcbYok","runner":"default"}	4524e3bd7b93661bd4037db779807efb96548c9e939dd2ba23b40f130f2b01f5
21	1798761034998	admin	approval.decide	6f2g8gt9qj45z3gs	{"action":"run:default","allow_for":null,"arguments_sha256":"4616b54251aa5d9c4291e84cd230e8621141e5f1341a8cd763afeea49ed002cd","caller":"admin","notes":"no","state":"rejected"}	a2ce44c194069bfd79b5e7f1b97657a0721be6a234ec51309efc84c90f76434a
22	1798761035011	admin	run.end	551bz82ssbmnsrqb	{"exit_code":null,"reason":"denied","state":"failed","stderr":{"bytes":0,"sha256":null},"stdout":{"bytes":0,"sha256":null}}	a987dc0dfb724bc0a2d0480e35a195ae8cf7b2db79e9d48e1d4b1208c71c2829
23	1798761035027	admin	approval.request	naq5aba2xjssw9ap	{"action":"run:default","arguments_sha256":"4616b54251aa5d9c4291e84cd230e8621141e5f1341a8cd763afeea49ed002cd","rule":1}	2a0689eab1d768ae7e2f84e268a21de446a21de0b416fdfe5fc61dda9c3521fa
24	1798761035036	admin	run.hold	8fm3j3a788kwrwyf	{"approval":"naq5aba2xjssw9ap","command":"echo held","cwd":"/tmp/.tmpUcbYok","runner":"default"}	4d9ecb42ae7253b60e15adab55e4fe44c3161eb5479a0b483b4e9f1fd8b63439
25	1798761035048	admin	approval.decide	naq5aba2xjssw9ap	{"action":"run:default","allow_for":null,"arguments_sha256":"a322d543e7ebed2d390ff875da005a3c566ec06ca44005b5f83369c180badd39","caller":"admin","notes":null,"state":"modified"}	c159577dffe42466a33f02d922b432df44a0856540a18989dc04a76dabb71794
26	1798761035053	admin	approval.use	naq5aba2xjssw9ap	{"action":"run:default"}	1ce86e4a689cfc7b5b8ef3736284edc880a5c83fed2ada079f9a715c51b8d73d
27	1798761035063	admin	run.start	8fm3j3a788kwrwyf	{"approval":"naq5aba2xjssw9ap","command":"echo edited","cwd":"/tmp/.tmpUcbYok","runner":"default"}	4bb03c40fcf825e3096bddb8b2050eb172aed998d10dffb0409f25903ac62ba2
28	1798761035071	admin	approval.end	naq5aba2xjssw9ap	{"error":null,"use":"finished"}	16e229263d659ff5016089e092fd38ebbf89cffa001b3de337f2249c36937168
29	1798761035081	admin	run.end	8fm3j3a788kwrwyf	{"exit_code":0,"reason":null,"state":"completed","stderr":{"bytes":0,"sha256":"e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"},"stdout":{"bytes":7,"sha256":"68f01b289aedcf28e96fce1f9444365e83b9bfc7e1bf32df20f1f15966835316"}}	a26b189c657e266754997ea7e9c0999c785762ffa1f530dc99bced8de3b2fad3
30	1798761035102	admin	approval.request	qe9frez3s9mh1wrh	{"action":"run:default","arguments_sha256":"8118226d229c6fee7bb19940957cf95bb65a118e6ea3b078ae7ecf27e042e082","rule":1}	32b18463edd17fda7e066f5203012edacf65716e38ab2a0b6e2932ad8ffeaf67
31	1798761035109	admin	run.hold	0tspt7ee06tkfnt0	{"approval":"qe9frez3s9mh1wrh","command":"echo held to the end","cwd":"/","runner":"default"}	1daf19e1f87bad69cab39b1d4549616c0c86d7fd13bc2f39494395c4e25adc2e
32	1798761035182	admin	run.start	9haak5xkebfsvheb	{"approval":null,"command":"echo $$ > pid; until [ -e go ]; do sleep 0.01; done; echo late","cwd":"/tmp/.tmpUcbYok","runner":"default"}	ab72e82d21fccceffa6cef7223db2d39967440fceeb1bdd07236b26a73fc4a6d
\.
COPY public.counter (audit_seq, audit_hash, event_seq, keys_seq, prps_seq) FROM stdin;
32	ab72e82d21fccceffa6cef7223db2d39967440fceeb1bdd07236b26a73fc4a6d	39	6	0
\.
COPY public.events (seq, kind, data) FROM stdin;
1	message-update	{"agent":"dev","approval_id":null,"attempts":0,"caller":"admin","created_at":"2026-12-31T23:50:34.634293106Z","cursor":null,"delivered_at":null,"finished_at":null,"id":"an8md7ayttyp1msb","reason":null,"reply":null,"role":null,"run_id":null,"state":"queued","stop_reason":null,"text":"first","to":"dev"}
2	agent-status	{"activity":null,"cpu_seconds":null,"error":null,"id":"dev","implementation":null,"last_activity":null,"last_turn":null,"memory_bytes":null,"message_id":null,"node":"r11zvkdjsrzgkyvy","peak_memory_bytes":null,"pid":null,"queued":1,"retry_at":null,"role":null,"run_id":"1w59wfmt6nkyjcv3","state":"starting","stderr":null,"task":null,"tokens":null,"turns":{"done":0,"failed":0,"longest_seconds":0.0,"total_seconds":0.0},"unreachable":false}
3	run-status	{"approval_id":null,"caller":"towline","command":"bash","cpu_seconds":null,"created_at":"2026-12-31T23:50:34.656846073Z","cwd":"/tmp/.tmpUcbYok","error":null,"exit_code":null,"finished_at":null,"id":"1w59wfmt6nkyjcv3","node":"r11zvkdjsrzgkyvy","peak_memory_bytes":null,"pid":null,"reason":null,"runner":"agent:dev","signal":null,"silence_timeout":null,"state":"running","stderr":{"bytes":0,"sha256":null},"stdin":true,"stdout":{"bytes":0,"sha256":null},"tied":false,"timeout":null,"unreachable":false}
4	run-status	{"approval_id":null,"caller":"towline","command":"bash","cpu_seconds":0.0,"created_at":"2026-12-31T23:50:34.656846073Z","cwd":"/tmp/.tmpUcbYok","error":null,"exit_code":null,"finished_at":null,"id":"1w59wfmt6nkyjcv3","node":"r11zvkdjsrzgkyvy","peak_memory_bytes":0,"pid":6486,"reason":null,"runner":"agent:dev","signal":null,"silence_timeout":null,"state":"running","stderr":{"bytes":0,"sha256":null},"stdin":true,"stdout":{"bytes":0,"sha256":null},"tied":false,"timeout":null,"unreachable":false}
5	message-update	{"agent":"dev","approval_id":null,"attempts":1,"caller":"admin","created_at":"2026-12-31T23:50:34.634293106Z","cursor":"40c-e5-0","delivered_at":"2026-12-31T23:50:34.683069409Z","finished_at":null,"id":"an8md7ayttyp1msb","reason":null,"reply":null,"role":null,"run_id":"1w59wfmt6nkyjcv3","state":"delivered","stop_reason":null,"text":"first","to":"dev"}
6	agent-status	{"activity":null,"cpu_seconds":null,"error":null,"id":"dev","implementation":"puppet 1","last_activity":"2026-12-31T23:50:34.683026048Z","last_turn":null,"memory_bytes":null,"message_id":"an8md7ayttyp1msb","node":"r11zvkdjsrzgkyvy","peak_memory_bytes":null,"pid":6486,"queued":0,"retry_at":null,"role":null,"run_id":"1w59wfmt6nkyjcv3","state":"working","stderr":null,"task":"first","tokens":null,"turns":{"done":0,"failed":0,"longest_seconds":0.0,"total_seconds":0.0},"unreachable":false}
7	approval-update	{"id":"p2dmh7hxsbjtd233","state":"pending","use":"unused","action":"agent:execute","caller":"agent:dev","arguments":{"agent":"dev","title":"make","command":"make","cwd":"/tmp/.tmpUcbYok","paths":[],"raw":{"kind":"execute","title":"make","toolCallId":"t0"}},"final_arguments":null,"rule":null,"diff":null,"run_id":null,"notes":null,"error":null,"decided_by":null,"created_at":"2026-12-31T23:50:34.695515446Z","decided_at":null,"expires_at":"2036-12-28T23:50:34.695516799Z"}
8	agent-status	{"activity":null,"cpu_seconds":null,"error":null,"id":"dev","implementation":"puppet 1","last_activity":"2026-12-31T23:50:34.692450672Z","last_turn":null,"memory_bytes":null,"message_id":"an8md7ayttyp1msb","node":"r11zvkdjsrzgkyvy","peak_memory_bytes":null,"pid":6486,"queued":0,"retry_at":null,"role":null,"run_id":"1w59wfmt6nkyjcv3","state":"waiting","stderr":null,"task":"first","tokens":null,"turns":{"done":0,"failed":0,"longest_seconds":0.0,"total_seconds":0.0},"unreachable":false}
9	approval-update	{"id":"p2dmh7hxsbjtd233","state":"approved","use":"unused","action":"agent:execute","caller":"agent:dev","arguments":{"agent":"dev","title":"make","command":"make","cwd":"/tmp/.tmpUcbYok","paths":[],"raw":{"kind":"execute","title":"make","toolCallId":"t0"}},"final_arguments":null,"rule":null,"diff":null,"run_id":null,"notes":"once","error":null,"decided_by":"admin","created_at":"2026-12-31T23:50:34.695515446Z","decided_at":"2026-12-31T23:50:34.712536013Z","expires_at":"2036-12-28T23:50:34.712536343Z"}
10	approval-update	{"id":"p2dmh7hxsbjtd233","state":"approved","use":"started","action":"agent:execute","caller":"agent:dev","arguments":{"agent":"dev","title":"make","command":"make","cwd":"/tmp/.tmpUcbYok","paths":[],"raw":{"kind":"execute","title":"make","toolCallId":"t0"}},"final_arguments":null,"rule":null,"diff":null,"run_id":null,"notes":"once","error":null,"decided_by":"admin","created_at":"2026-12-31T23:50:34.695515446Z","decided_at":"2026-12-31T23:50:34.712536013Z","expires_at":"2036-12-28T23:50:34.712536343Z"}
11	approval-update	{"id":"p2dmh7hxsbjtd233","state":"approved","use":"finished","action":"agent:execute","caller":"agent:dev","arguments":{"agent":"dev","title":"make","command":"make","cwd":"/tmp/.tmpUcbYok","paths":[],"raw":{"kind":"execute","title":"make","toolCallId":"t0"}},"final_arguments":null,"rule":null,"diff":null,"run_id":null,"notes":"once","error":null,"decided_by":"admin","created_at":"2026-12-31T23:50:34.695515446Z","decided_at":"2026-12-31T23:50:34.712536013Z","expires_at":"2036-12-28T23:50:34.727843614Z"}
12	agent-status	{"activity":null,"cpu_seconds":null,"error":null,"id":"dev","implementation":"puppet 1","last_activity":"2026-12-31T23:50:34.692450672Z","last_turn":null,"memory_bytes":null,"message_id":"an8md7ayttyp1msb","node":"r11zvkdjsrzgkyvy","peak_memory_bytes":null,"pid":6486,"queued":0,"retry_at":null,"role":null,"run_id":"1w59wfmt6nkyjcv3","state":"working","stderr":null,"task":"first","tokens":null,"turns":{"done":0,"failed":0,"longest_seconds":0.0,"total_seconds":0.0},"unreachable":false}
13	message-update	{"agent":"dev","approval_id":null,"attempts":1,"caller":"admin","created_at":"2026-12-31T23:50:34.634293106Z","cursor":"40c-e5-0","delivered_at":"2026-12-31T23:50:34.683069409Z","finished_at":"2026-12-31T23:50:34.740467755Z","id":"an8md7ayttyp1msb","reason":null,"reply":"made","role":null,"run_id":"1w59wfmt6nkyjcv3","state":"done","stop_reason":"end_turn","text":"first","to":"dev"}
14	agent-status	{"activity":null,"cpu_seconds":null,"error":null,"id":"dev","implementation":"puppet 1","last_activity":"2026-12-31T23:50:34.740403895Z","last_turn":{"error":null,"message_id":"an8md7ayttyp1msb","seconds":0.057334486},"memory_bytes":null,"message_id":null,"node":"r11zvkdjsrzgkyvy","peak_memory_bytes":null,"pid":6486,"queued":0,"retry_at":null,"role":null,"run_id":"1w59wfmt6nkyjcv3","state":"idle","stderr":null,"task":null,"tokens":null,"turns":{"done":1,"failed":0,"longest_seconds":0.057334486,"total_seconds":0.057334486},"unreachable":false}
15	agent-status	{"activity":null,"cpu_seconds":null,"error":null,"id":"dev","implementation":"puppet 1","last_activity":"2026-12-31T23:50:34.740403895Z","last_turn":{"error":null,"message_id":"an8md7ayttyp1msb","seconds":0.057334486},"memory_bytes":null,"message_id":null,"node":"r11zvkdjsrzgkyvy","peak_memory_bytes":null,"pid":6486,"queued":0,"retry_at":null,"role":null,"run_id":"1w59wfmt6nkyjcv3","state":"idle","stderr":null,"task":null,"tokens":null,"turns":{"done":1,"failed":0,"longest_seconds":0.057334486,"total_seconds":0.057334486},"unreachable":false}
16	run-status	{"approval_id":null,"caller":"towline","command":"bash","cpu_seconds":0.004698,"created_at":"2026-12-31T23:50:34.656846073Z","cwd":"/tmp/.tmpUcbYok","error":null,"exit_code":null,"finished_at":"2026-12-31T23:50:34.758Z","id":"1w59wfmt6nkyjcv3","node":"r11zvkdjsrzgkyvy","peak_memory_bytes":5640192,"pid":6486,"reason":null,"runner":"agent:dev","signal":15,"silence_timeout":null,"state":"cancelled","stderr":{"bytes":0,"sha256":"e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"},"stdin":true,"stdout":{"bytes":796,"sha256":"f848677ccfac62838dcdd26a571b1fe2b74a64bc1439225a374daab32041885a"},"tied":false,"timeout":null,"unreachable":false}
17	agent-status	{"activity":null,"cpu_seconds":null,"error":null,"id":"dev","implementation":"puppet 1","last_activity":"2026-12-31T23:50:34.740403895Z","last_turn":{"error":null,"message_id":"an8md7ayttyp1msb","seconds":0.057334486},"memory_bytes":null,"message_id":null,"node":"r11zvkdjsrzgkyvy","peak_memory_bytes":null,"pid":null,"queued":0,"retry_at":null,"role":null,"run_id":"1w59wfmt6nkyjcv3","state":"offline","stderr":null,"task":null,"tokens":null,"turns":{"done":1,"failed":0,"longest_seconds":0.057334486,"total_seconds":0.057334486},"unreachable":false}
18	run-status	{"approval_id":null,"caller":"admin","command":"printf 'out \\\\377\\\\n'; echo err >&2; exit 3","cpu_seconds":null,"created_at":"2026-12-31T23:50:34.892825735Z","cwd":"/tmp/.tmpUcbYok","error":null,"exit_code":null,"finished_at":null,"id":"ys6nxwdg4wp8wvf9","node":"r11zvkdjsrzgkyvy","peak_memory_bytes":null,"pid":null,"reason":null,"runner":"default","signal":null,"silence_timeout":null,"state":"running","stderr":{"bytes":0,"sha256":null},"stdin":false,"stdout":{"bytes":0,"sha256":null},"tied":false,"timeout":null,"unreachable":false}
19	run-status	{"approval_id":null,"caller":"admin","command":"printf 'out \\\\377\\\\n'; echo err >&2; exit 3","cpu_seconds":0.0,"created_at":"2026-12-31T23:50:34.892825735Z","cwd":"/tmp/.tmpUcbYok","error":null,"exit_code":null,"finished_at":null,"id":"ys6nxwdg4wp8wvf9","node":"r11zvkdjsrzgkyvy","peak_memory_bytes":0,"pid":6505,"reason":null,"runner":"default","signal":null,"silence_timeout":null,"state":"running","stderr":{"bytes":0,"sha256":null},"stdin":false,"stdout":{"bytes":0,"sha256":null},"tied":false,"timeout":null,"unreachable":false}
20	run-status	{"approval_id":null,"caller":"admin","command":"printf 'out \\\\377\\\\n'; echo err >&2; exit 3","cpu_seconds":0.000918,"created_at":"2026-12-31T23:50:34.892825735Z","cwd":"/tmp/.tmpUcbYok","error":null,"exit_code":3,"finished_at":"2026-12-31T23:50:34.908Z","id":"ys6nxwdg4wp8wvf9","node":"r11zvkdjsrzgkyvy","peak_memory_bytes":5783552,"pid":6505,"reason":null,"runner":"default","signal":null,"silence_timeout":null,"state":"completed","stderr":{"bytes":4,"sha256":"2ccde4875ec595757efdf23d7b1336fcd69cf0fb869310b12a0d219c52817b20"},"stdin":false,"stdout":{"bytes":6,"sha256":"070f7949f4175a543703785d594e64fb3c5018a01edb6a9eaf956c842c23b89b"},"tied":false,"timeout":null,"unreachable":false}
24	approval-update	{"id":"6f2g8gt9qj45z3gs","state":"pending","use":"unused","action":"run:default","caller":"admin","arguments":{"command":"echo held","cwd":"/tmp/.tmpUcbYok","env":{},"stdin":false},"final_arguments":null,"rule":{"number":1,"on":"run:*","when":"args.command.contains(\\"held\\")"},"diff":null,"run_id":"551bz82ssbmnsrqb","notes":null,"error":null,"decided_by":null,"created_at":"2026-12-31T23:50:34.975518228Z","decided_at":null,"expires_at":"2036-12-28T23:50:34.97551967Z"}
25	run-status	{"approval_id":"6f2g8gt9qj45z3gs","caller":"admin","command":"echo held","cpu_seconds":null,"created_at":"2026-12-31T23:50:34.980360378Z","cwd":"/tmp/.tmpUcbYok","error":null,"exit_code":null,"finished_at":null,"id":"551bz82ssbmnsrqb","node":"r11zvkdjsrzgkyvy","peak_memory_bytes":null,"pid":null,"reason":null,"runner":"default","signal":null,"silence_timeout":null,"state":"waiting","stderr":{"bytes":0,"sha256":null},"stdin":false,"stdout":{"bytes":0,"sha256":null},"tied":false,"timeout":null,"unreachable":false}
28	approval-update	{"id":"naq5aba2xjssw9ap","state":"pending","use":"unused","action":"run:default","caller":"admin","arguments":{"command":"echo held","cwd":"/tmp/.tmpUcbYok","env":{},"stdin":false},"final_arguments":null,"rule":{"number":1,"on":"run:*","when":"args.command.contains(\\"held\\")"},"diff":null,"run_id":"8fm3j3a788kwrwyf","notes":null,"error":null,"decided_by":null,"created_at":"2026-12-31T23:50:35.026295886Z","decided_at":null,"expires_at":"2036-12-28T23:50:35.026297158Z"}
29	run-status	{"approval_id":"naq5aba2xjssw9ap","caller":"admin","command":"echo held","cpu_seconds":null,"created_at":"2026-12-31T23:50:35.035030178Z","cwd":"/tmp/.tmpUcbYok","error":null,"exit_code":null,"finished_at":null,"id":"8fm3j3a788kwrwyf","node":"r11zvkdjsrzgkyvy","peak_memory_bytes":null,"pid":null,"reason":null,"runner":"default","signal":null,"silence_timeout":null,"state":"waiting","stderr":{"bytes":0,"sha256":null},"stdin":false,"stdout":{"bytes":0,"sha256":null},"tied":false,"timeout":null,"unreachable":false}
30	approval-update	{"id":"naq5aba2xjssw9ap","state":"modified","use":"unused","action":"run:default","caller":"admin","arguments":{"command":"echo held","cwd":"/tmp/.tmpUcbYok","env":{},"stdin":false},"final_arguments":{"command":"echo edited","cwd":"/tmp/.tmpUcbYok","env":{},"stdin":false},"rule":{"number":1,"on":"run:*","when":"args.command.contains(\\"held\\")"},"diff":null,"run_id":"8fm3j3a788kwrwyf","notes":null,"error":null,"decided_by":"admin","created_at":"2026-12-31T23:50:35.026295886Z","decided_at":"2026-12-31T23:50:35.047300246Z","expires_at":"2036-12-28T23:50:35.047300797Z"}
31	approval-update	{"id":"naq5aba2xjssw9ap","state":"modified","use":"started","action":"run:default","caller":"admin","arguments":{"command":"echo held","cwd":"/tmp/.tmpUcbYok","env":{},"stdin":false},"final_arguments":{"command":"echo edited","cwd":"/tmp/.tmpUcbYok","env":{},"stdin":false},"rule":{"number":1,"on":"run:*","when":"args.command.contains(\\"held\\")"},"diff":null,"run_id":"8fm3j3a788kwrwyf","notes":null,"error":null,"decided_by":"admin","created_at":"2026-12-31T23:50:35.026295886Z","decided_at":"2026-12-31T23:50:35.047300246Z","expires_at":"2036-12-28T23:50:35.047300797Z"}
34	run-status	{"approval_id":"naq5aba2xjssw9ap","caller":"admin","command":"echo edited","cpu_seconds":0.0,"created_at":"2026-12-31T23:50:35.035030178Z","cwd":"/tmp/.tmpUcbYok","error":null,"exit_code":null,"finished_at":null,"id":"8fm3j3a788kwrwyf","node":"r11zvkdjsrzgkyvy","peak_memory_bytes":0,"pid":6519,"reason":null,"runner":"default","signal":null,"silence_timeout":null,"state":"running","stderr":{"bytes":0,"sha256":null},"stdin":false,"stdout":{"bytes":0,"sha256":null},"tied":false,"timeout":null,"unreachable":false}
35	run-status	{"approval_id":"naq5aba2xjssw9ap","caller":"admin","command":"echo edited","cpu_seconds":0.00096,"created_at":"2026-12-31T23:50:35.035030178Z","cwd":"/tmp/.tmpUcbYok","error":null,"exit_code":0,"finished_at":"2026-12-31T23:50:35.073Z","id":"8fm3j3a788kwrwyf","node":"r11zvkdjsrzgkyvy","peak_memory_bytes":5537792,"pid":6519,"reason":null,"runner":"default","signal":null,"silence_timeout":null,"state":"completed","stderr":{"bytes":0,"sha256":"e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"},"stdin":false,"stdout":{"bytes":7,"sha256":"68f01b289aedcf28e96fce1f9444365e83b9bfc7e1bf32df20f1f15966835316"},"tied":false,"timeout":null,"unreachable":false}
21	run-status	{"approval_id":null,"caller":"admin","command":"kill -9 $$","cpu_seconds":null,"created_at":"2026-12-31T23:50:34.939698477Z","cwd":"/tmp/.tmpUcbYok","error":null,"exit_code":null,"finished_at":null,"id":"hnpr07en01a0e3v9","node":"r11zvkdjsrzgkyvy","peak_memory_bytes":null,"pid":null,"reason":null,"runner":"default","signal":null,"silence_timeout":null,"state":"running","stderr":{"bytes":0,"sha256":null},"stdin":false,"stdout":{"bytes":0,"sha256":null},"tied":false,"timeout":null,"unreachable":false}
26	approval-update	{"id":"6f2g8gt9qj45z3gs","state":"rejected","use":"unused","action":"run:default","caller":"admin","arguments":{"command":"echo held","cwd":"/tmp/.tmpUcbYok","env":{},"stdin":false},"final_arguments":null,"rule":{"number":1,"on":"run:*","when":"args.command.contains(\\"held\\")"},"diff":null,"run_id":"551bz82ssbmnsrqb","notes":"no","error":null,"decided_by":"admin","created_at":"2026-12-31T23:50:34.975518228Z","decided_at":"2026-12-31T23:50:34.997383399Z","expires_at":"2036-12-28T23:50:34.997383649Z"}
22	run-status	{"approval_id":null,"caller":"admin","command":"kill -9 $$","cpu_seconds":0.0,"created_at":"2026-12-31T23:50:34.939698477Z","cwd":"/tmp/.tmpUcbYok","error":null,"exit_code":null,"finished_at":null,"id":"hnpr07en01a0e3v9","node":"r11zvkdjsrzgkyvy","peak_memory_bytes":0,"pid":6510,"reason":null,"runner":"default","signal":null,"silence_timeout":null,"state":"running","stderr":{"bytes":0,"sha256":null},"stdin":false,"stdout":{"bytes":0,"sha256":null},"tied":false,"timeout":null,"unreachable":false}
27	run-status	{"approval_id":"6f2g8gt9qj45z3gs","caller":"admin","command":"echo held","cpu_seconds":null,"created_at":"2026-12-31T23:50:34.980360378Z","cwd":"/tmp/.tmpUcbYok","error":"run:default was rejected by admin (approval 6f2g8gt9qj45z3gs), and did not run. Notes: no","exit_code":null,"finished_at":"2026-12-31T23:50:35.011346444Z","id":"551bz82ssbmnsrqb","node":"r11zvkdjsrzgkyvy","peak_memory_bytes":null,"pid":null,"reason":"denied","runner":"default","signal":null,"silence_timeout":null,"state":"failed","stderr":{"bytes":0,"sha256":null},"stdin":false,"stdout":{"bytes":0,"sha256":null},"tied":false,"timeout":null,"unreachable":false}
32	run-status	{"approval_id":"naq5aba2xjssw9ap","caller":"admin","command":"echo edited","cpu_seconds":null,"created_at":"2026-12-31T23:50:35.035030178Z","cwd":"/tmp/.tmpUcbYok","error":null,"exit_code":null,"finished_at":null,"id":"8fm3j3a788kwrwyf","node":"r11zvkdjsrzgkyvy","peak_memory_bytes":null,"pid":null,"reason":null,"runner":"default","signal":null,"silence_timeout":null,"state":"running","stderr":{"bytes":0,"sha256":null},"stdin":false,"stdout":{"bytes":0,"sha256":null},"tied":false,"timeout":null,"unreachable":false}
38	run-status	{"approval_id":null,"caller":"admin","command":"echo $$ > pid; until [ -e go ]; do sleep 0.01; done; echo late","cpu_seconds":null,"created_at":"2026-12-31T23:50:35.167678852Z","cwd":"/tmp/.tmpUcbYok","error":null,"exit_code":null,"finished_at":null,"id":"9haak5xkebfsvheb","node":"r11zvkdjsrzgkyvy","peak_memory_bytes":null,"pid":null,"reason":null,"runner":"default","signal":null,"silence_timeout":null,"state":"running","stderr":{"bytes":0,"sha256":null},"stdin":false,"stdout":{"bytes":0,"sha256":null},"tied":false,"timeout":null,"unreachable":false}
23	run-status	{"approval_id":null,"caller":"admin","command":"kill -9 $$","cpu_seconds":0.000885,"created_at":"2026-12-31T23:50:34.939698477Z","cwd":"/tmp/.tmpUcbYok","error":"the command was killed by SIGKILL","exit_code":null,"finished_at":"2026-12-31T23:50:34.952Z","id":"hnpr07en01a0e3v9","node":"r11zvkdjsrzgkyvy","peak_memory_bytes":5402624,"pid":6510,"reason":"signal","runner":"default","signal":9,"silence_timeout":null,"state":"failed","stderr":{"bytes":0,"sha256":"e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"},"stdin":false,"stdout":{"bytes":0,"sha256":"e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"},"tied":false,"timeout":null,"unreachable":false}
39	run-status	{"approval_id":null,"caller":"admin","command":"echo $$ > pid; until [ -e go ]; do sleep 0.01; done; echo late","cpu_seconds":0.0,"created_at":"2026-12-31T23:50:35.167678852Z","cwd":"/tmp/.tmpUcbYok","error":null,"exit_code":null,"finished_at":null,"id":"9haak5xkebfsvheb","node":"r11zvkdjsrzgkyvy","peak_memory_bytes":0,"pid":6526,"reason":null,"runner":"default","signal":null,"silence_timeout":null,"state":"running","stderr":{"bytes":0,"sha256":null},"stdin":false,"stdout":{"bytes":0,"sha256":null},"tied":false,"timeout":null,"unreachable":false}
33	approval-update	{"id":"naq5aba2xjssw9ap","state":"modified","use":"finished","action":"run:default","caller":"admin","arguments":{"command":"echo held","cwd":"/tmp/.tmpUcbYok","env":{},"stdin":false},"final_arguments":{"command":"echo edited","cwd":"/tmp/.tmpUcbYok","env":{},"stdin":false},"rule":{"number":1,"on":"run:*","when":"args.command.contains(\\"held\\")"},"diff":null,"run_id":"8fm3j3a788kwrwyf","notes":null,"error":null,"decided_by":"admin","created_at":"2026-12-31T23:50:35.026295886Z","decided_at":"2026-12-31T23:50:35.047300246Z","expires_at":"2036-12-28T23:50:35.067722728Z"}
36	approval-update	{"id":"qe9frez3s9mh1wrh","state":"pending","use":"unused","action":"run:default","caller":"admin","arguments":{"command":"echo held to the end","cwd":"/","env":{},"stdin":false},"final_arguments":null,"rule":{"number":1,"on":"run:*","when":"args.command.contains(\\"held\\")"},"diff":null,"run_id":"0tspt7ee06tkfnt0","notes":null,"error":null,"decided_by":null,"created_at":"2026-12-31T23:50:35.097641037Z","decided_at":null,"expires_at":"2036-12-28T23:50:35.09764307Z"}
37	run-status	{"approval_id":"qe9frez3s9mh1wrh","caller":"admin","command":"echo held to the end","cpu_seconds":null,"created_at":"2026-12-31T23:50:35.107513899Z","cwd":"/","error":null,"exit_code":null,"finished_at":null,"id":"0tspt7ee06tkfnt0","node":"r11zvkdjsrzgkyvy","peak_memory_bytes":null,"pid":null,"reason":null,"runner":"default","signal":null,"silence_timeout":null,"state":"waiting","stderr":{"bytes":0,"sha256":null},"stdin":false,"stdout":{"bytes":0,"sha256":null},"tied":false,"timeout":null,"unreachable":false}
\.
COPY public.grants (id, caller_id, action, expires_at, body) FROM stdin;
\.
COPY public.key_tokens (hash, key_id, node, expires_at, is_common) FROM stdin;
6332f38d8cf6812e1d31656d7601d07016b5c42b9cd442701a693a3b1dbc6f4c	p46fd1zyf9h8908z	r11zvkdjsrzgkyvy	\N	0
4036c8f9774ad183be585c3f952bc49872e9e648c99c003a210020ff122ab961	g3d9es5wxz9vvmcn	r11zvkdjsrzgkyvy	\N	0
a4c6550e5fb8cd652e91c78a670cb5e2c55a08afea99ffd4a706953537e418f2	be9zp0shzp4540t9	\N	\N	0
9ee8fb790f6cae8769451de2790f66d8e0e1e393a4680baeef5e43cc78a631c6	z05nwh662xmssqj5	\N	\N	0
8891c1ec43fe476ddbb457590ecbf1cfb282bc44998df6882bb2eb2f199b686e	3aq8kbm3xe26wzb9	\N	\N	0
\.
COPY public.keys (id, name, scopes, rate, created_at, revoked_at, device, terms) FROM stdin;
p46fd1zyf9h8908z	admin	tools read metrics run approve agents messages prps admin	\N	1798761034563	\N	\N	{}
g3d9es5wxz9vvmcn	agent	tools	\N	1798761034563	\N	\N	{}
be9zp0shzp4540t9	agent:dev	tools messages prps	\N	1798761034646	1798761034774	\N	{"connections":null,"expires_at":null,"runners":null,"servers":null}
z05nwh662xmssqj5	old	tools	\N	1798761034818	1798761034847	\N	{"connections":null,"expires_at":null,"runners":null,"servers":null}
3aq8kbm3xe26wzb9	reader	read metrics	100	1798761034882	\N	\N	{"connections":null,"expires_at":null,"runners":null,"servers":["git"]}
\.
COPY public.messages (id, seq, agent, caller_id, state, request, digest, closed_at, body) FROM stdin;
an8md7ayttyp1msb	1	dev	p46fd1zyf9h8908z	done	\N	bdb5629620d948aff8aa8a4dd6a190e38cd20c2eec3fc2ee1c4dc97413036a9e	1798761034740	{"agent":"dev","approval_id":null,"attempts":1,"caller":"admin","created_at":"2026-12-31T23:50:34.634293106Z","cursor":"40c-e5-0","delivered_at":"2026-12-31T23:50:34.683069409Z","finished_at":"2026-12-31T23:50:34.740467755Z","id":"an8md7ayttyp1msb","reason":null,"reply":"made","role":null,"run_id":"1w59wfmt6nkyjcv3","state":"done","stop_reason":"end_turn","text":"first","to":"dev"}
\.
COPY public.migrations (version) FROM stdin;
1
2
3
4
5
6
7
8
9
\.
COPY public.nodes (id, epoch, started_at, url, lease_until, retired_at, last_change) FROM stdin;
r11zvkdjsrzgkyvy	1	1798761034521	http://127.0.0.1:39121	1798761044525	\N	te0k5ch8fjftecfb
\.
COPY public.notifications (id, target, created_at, payload, attempts, due_at, error) FROM stdin;
1q08yf0668n93bxk	afc77b49353dfcfe7e29b376c432dad73a47f4d78b0dd9436fd95f314378c711	1798761034696	{"data":{"action":"agent:execute","caller":"agent:dev","id":"p2dmh7hxsbjtd233","url":"http://127.0.0.1:39121/approvals/p2dmh7hxsbjtd233"},"text":"agent:dev asks for agent:execute. Decide with: towline approve p2dmh7hxsbjtd233","timestamp":"2026-12-31T23:50:34.695627616Z","type":"approval.pending"}	1	\N	Connection refused (os error 111)
p9epmf28rmj93f3c	afc77b49353dfcfe7e29b376c432dad73a47f4d78b0dd9436fd95f314378c711	1798761034976	{"data":{"action":"run:default","caller":"admin","id":"6f2g8gt9qj45z3gs","url":"http://127.0.0.1:39121/approvals/6f2g8gt9qj45z3gs"},"text":"admin asks for run:default. Decide with: towline approve 6f2g8gt9qj45z3gs","timestamp":"2026-12-31T23:50:34.975654413Z","type":"approval.pending"}	1	\N	Connection refused (os error 111)
7x2bs6djmb3pbp0d	afc77b49353dfcfe7e29b376c432dad73a47f4d78b0dd9436fd95f314378c711	1798761035027	{"data":{"action":"run:default","caller":"admin","id":"naq5aba2xjssw9ap","url":"http://127.0.0.1:39121/approvals/naq5aba2xjssw9ap"},"text":"admin asks for run:default. Decide with: towline approve naq5aba2xjssw9ap","timestamp":"2026-12-31T23:50:35.026467267Z","type":"approval.pending"}	1	\N	Connection refused (os error 111)
afnxa5fz0fstbqr9	afc77b49353dfcfe7e29b376c432dad73a47f4d78b0dd9436fd95f314378c711	1798761035102	{"data":{"action":"run:default","caller":"admin","id":"qe9frez3s9mh1wrh","url":"http://127.0.0.1:39121/approvals/qe9frez3s9mh1wrh"},"text":"admin asks for run:default. Decide with: towline approve qe9frez3s9mh1wrh","timestamp":"2026-12-31T23:50:35.097841963Z","type":"approval.pending"}	1	\N	Connection refused (os error 111)
\.
COPY public.pairings (hash, name, scopes, created_by, expires_at) FROM stdin;
\.
COPY public.prp_files (path, digest, heading, gone, body) FROM stdin;
\.
COPY public.prp_folders (path) FROM stdin;
\.
COPY public.prp_routings (id, node, epoch, path, body) FROM stdin;
\.
COPY public.run_logs (run_id, first, after, data) FROM stdin;
1w59wfmt6nkyjcv3	8	2399	\\x6d09a86f0400000001b43383cea201000056190000cedbeb44f100000004b63383cea2010000000a696e697469616c697a657b226a736f6e727063223a22322e30222c226964223a22696e697469616c697a65222c226d6574686f64223a22696e697469616c697a65222c22706172616d73223a7b2270726f746f636f6c56657273696f6e223a312c22636c69656e744361706162696c6974696573223a7b226673223a7b22726561645465787446696c65223a66616c73652c2277726974655465787446696c65223a66616c73657d2c227465726d696e616c223a66616c73657d2c22636c69656e74496e666f223a7b226e616d65223a22746f776c696e65222c2276657273696f6e223a22302e312e30227d7d7d0a422d2a8da500000002b83383cea20100007b226964223a22696e697469616c697a65222c226a736f6e727063223a22322e30222c22726573756c74223a7b226167656e744361706162696c6974696573223a7b226d63704361706162696c6974696573223a7b2268747470223a747275657d7d2c226167656e74496e666f223a7b226e616d65223a22707570706574222c2276657273696f6e223a2231227d2c2270726f746f636f6c56657273696f6e223a317d7d0abc150d4ad501000004ba3383cea2010000000b73657373696f6e2f6e65777b226a736f6e727063223a22322e30222c226964223a2273657373696f6e2f6e6577222c226d6574686f64223a2273657373696f6e2f6e6577222c22706172616d73223a7b22637764223a222f746d702f2e746d70556362596f6b222c226d637053657276657273223a5b7b2268656164657273223a5b7b226e616d65223a22417574686f72697a6174696f6e222c2276616c7565223a22426561726572207e746c7e716465646958504f734b396a6558342d6f56694f566d31754645484750497244486b7349694f445a475345227d5d2c226e616d65223a22746f6f6c73222c2274797065223a2268747470222c2275726c223a22687474703a2f2f3132372e302e302e313a33393132312f6d6370227d2c7b2268656164657273223a5b7b226e616d65223a22417574686f72697a6174696f6e222c2276616c7565223a22426561726572207e746c7e716465646958504f734b396a6558342d6f56694f566d31754645484750497244486b7349694f445a475345227d5d2c226e616d65223a22746f776c696e65222c2274797065223a2268747470222c2275726c223a22687474703a2f2f3132372e302e302e313a33393132312f6d63702f746f776c696e65227d5d7d7d0a204090824000000002ba3383cea20100007b226964223a2273657373696f6e2f6e6577222c226a736f6e727063223a22322e30222c22726573756c74223a7b2273657373696f6e4964223a2273227d7d0abf7a02ef9f00000004c23383cea20100000012616e386d6437617974747970316d73622e317b226a736f6e727063223a22322e30222c226964223a22616e386d6437617974747970316d73622e31222c226d6574686f64223a2273657373696f6e2f70726f6d7074222c22706172616d73223a7b2273657373696f6e4964223a2273222c2270726f6d7074223a5b7b2274797065223a2274657874222c2274657874223a226669727374227d5d7d7d0a97613cbe4801000002c43383cea20100007b226964223a302c226a736f6e727063223a22322e30222c226d6574686f64223a2273657373696f6e2f726571756573745f7065726d697373696f6e222c22706172616d73223a7b226f7074696f6e73223a5b7b226b696e64223a22616c6c6f775f616c77617973222c226e616d65223a22616c77617973222c226f7074696f6e4964223a22616c77617973227d2c7b226b696e64223a22616c6c6f775f6f6e6365222c226e616d65223a22796573222c226f7074696f6e4964223a22796573227d2c7b226b696e64223a2272656a6563745f6f6e6365222c226e616d65223a226e6f222c226f7074696f6e4964223a226e6f227d5d2c2273657373696f6e4964223a2273222c22746f6f6c43616c6c223a7b226b696e64223a2265786563757465222c227469746c65223a226d616b65222c22746f6f6c43616c6c4964223a227430227d7d7d0ac149ddbad800000004f33383cea20100000008616e737765722e317b226a736f6e727063223a22322e30222c226964223a302c22726573756c74223a7b226f7574636f6d65223a7b226f7574636f6d65223a2273656c6563746564222c226f7074696f6e4964223a22796573227d2c225f6d657461223a7b22746f776c696e652f6465636973696f6e223a7b22616c6c6f776564223a747275652c22617070726f76616c5f6964223a227032646d6837687873626a7464323333222c227469746c65223a226d616b65222c22776879223a2261646d696e20617070726f766564206974227d7d7d7d0a20e14b57a000000002f33383cea20100007b226a736f6e727063223a22322e30222c226d6574686f64223a2273657373696f6e2f757064617465222c22706172616d73223a7b2273657373696f6e4964223a2273222c22757064617465223a7b22636f6e74656e74223a7b2274657874223a226d616465222c2274797065223a2274657874227d2c2273657373696f6e557064617465223a226167656e745f6d6573736167655f6368756e6b227d7d7d0a0ea3ab9f4f00000002f43383cea20100007b226964223a22616e386d6437617974747970316d73622e31222c226a736f6e727063223a22322e30222c22726573756c74223a7b2273746f70526561736f6e223a22656e645f7475726e227d7d0af0e572933f01000007063483cea20100007b22656e64696e67223a2263616e63656c6c6564222c2265786974223a7b227369676e616c223a31357d2c226174223a313739383736313033343735382c227573616765223a7b226370755f6d6963726f73223a343639382c227065616b5f6d656d6f7279223a353634303139322c226d656d6f7279223a307d2c227374646f7574223a7b226279746573223a3739362c22736861323536223a2266383438363737636366616336323833386463646432366135373162316665326237346136346263313433393232356133373464616162333230343138383561227d2c22737464657272223a7b226279746573223a302c22736861323536223a2265336230633434323938666331633134396166626634633839393666623932343237616534316534363439623933346361343935393931623738353262383535227d7d
ys6nxwdg4wp8wvf9	8	400	\\x90b07e8404000000019b3483cea201000069190000497587de06000000029c3483cea20100006f757420ff0a4785326304000000039c3483cea20100006572720a0f0826d636010000079c3483cea20100007b22656e64696e67223a22657869746564222c2265786974223a7b22636f6465223a337d2c226174223a313739383736313033343930382c227573616765223a7b226370755f6d6963726f73223a3931382c227065616b5f6d656d6f7279223a353738333535322c226d656d6f7279223a307d2c227374646f7574223a7b226279746573223a362c22736861323536223a2230373066373934396634313735613534333730333738356435393465363466623363353031386130316564623661396561663935366338343263323362383962227d2c22737464657272223a7b226279746573223a342c22736861323536223a2232636364653438373565633539353735376566646632336437623133333666636436396366306662383639333130623132613064323139633532383137623230227d7d
hnpr07en01a0e3v9	8	358	\\xa49fd8200400000001c73483cea20100006e190000a588b8f13801000007c83483cea20100007b22656e64696e67223a22657869746564222c2265786974223a7b227369676e616c223a397d2c226174223a313739383736313033343935322c227573616765223a7b226370755f6d6963726f73223a3838352c227065616b5f6d656d6f7279223a353430323632342c226d656d6f7279223a307d2c227374646f7574223a7b226279746573223a302c22736861323536223a2265336230633434323938666331633134396166626634633839393666623932343237616534316534363439623933346361343935393931623738353262383535227d2c22737464657272223a7b226279746573223a302c22736861323536223a2265336230633434323938666331633134396166626634633839393666623932343237616534316534363439623933346361343935393931623738353262383535227d7d
8fm3j3a788kwrwyf	8	380	\\x7192bd430400000001413583cea201000077190000defa6e420700000002413583cea20100006564697465640a8afe116c3601000007413583cea20100007b22656e64696e67223a22657869746564222c2265786974223a7b22636f6465223a307d2c226174223a313739383736313033353037332c227573616765223a7b226370755f6d6963726f73223a3936302c227065616b5f6d656d6f7279223a353533373739322c226d656d6f7279223a307d2c227374646f7574223a7b226279746573223a372c22736861323536223a2236386630316232383961656463663238653936666365316639343434333635653833623962666337653162663332646632306631663135393636383335333136227d2c22737464657272223a7b226279746573223a302c22736861323536223a2265336230633434323938666331633134396166626634633839393666623932343237616534316534363439623933346361343935393931623738353262383535227d7d
\.
COPY public.runs (id, seq, node, epoch, caller_id, state, log_bytes, finished_at, body) FROM stdin;
1w59wfmt6nkyjcv3	3	r11zvkdjsrzgkyvy	1	towline	cancelled	2399	1798761034758	{"approval_id":null,"caller":"towline","command":"bash","cpu_seconds":0.004698,"created_at":"2026-12-31T23:50:34.656846073Z","cwd":"/tmp/.tmpUcbYok","error":null,"exit_code":null,"finished_at":"2026-12-31T23:50:34.758Z","id":"1w59wfmt6nkyjcv3","node":"r11zvkdjsrzgkyvy","peak_memory_bytes":5640192,"pid":6486,"reason":null,"runner":"agent:dev","signal":15,"silence_timeout":null,"state":"cancelled","stderr":{"bytes":0,"sha256":"e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"},"stdin":true,"stdout":{"bytes":796,"sha256":"f848677ccfac62838dcdd26a571b1fe2b74a64bc1439225a374daab32041885a"},"tied":false,"timeout":null,"unreachable":false}
ys6nxwdg4wp8wvf9	18	r11zvkdjsrzgkyvy	1	p46fd1zyf9h8908z	completed	400	1798761034908	{"approval_id":null,"caller":"admin","command":"printf 'out \\\\377\\\\n'; echo err >&2; exit 3","cpu_seconds":0.000918,"created_at":"2026-12-31T23:50:34.892825735Z","cwd":"/tmp/.tmpUcbYok","error":null,"exit_code":3,"finished_at":"2026-12-31T23:50:34.908Z","id":"ys6nxwdg4wp8wvf9","node":"r11zvkdjsrzgkyvy","peak_memory_bytes":5783552,"pid":6505,"reason":null,"runner":"default","signal":null,"silence_timeout":null,"state":"completed","stderr":{"bytes":4,"sha256":"2ccde4875ec595757efdf23d7b1336fcd69cf0fb869310b12a0d219c52817b20"},"stdin":false,"stdout":{"bytes":6,"sha256":"070f7949f4175a543703785d594e64fb3c5018a01edb6a9eaf956c842c23b89b"},"tied":false,"timeout":null,"unreachable":false}
9haak5xkebfsvheb	38	r11zvkdjsrzgkyvy	1	p46fd1zyf9h8908z	running	0	\N	{"approval_id":null,"caller":"admin","command":"echo $$ > pid; until [ -e go ]; do sleep 0.01; done; echo late","cpu_seconds":0.0,"created_at":"2026-12-31T23:50:35.167678852Z","cwd":"/tmp/.tmpUcbYok","error":null,"exit_code":null,"finished_at":null,"id":"9haak5xkebfsvheb","node":"r11zvkdjsrzgkyvy","peak_memory_bytes":0,"pid":6526,"reason":null,"runner":"default","signal":null,"silence_timeout":null,"state":"running","stderr":{"bytes":0,"sha256":null},"stdin":false,"stdout":{"bytes":0,"sha256":null},"tied":false,"timeout":null,"unreachable":false}
hnpr07en01a0e3v9	21	r11zvkdjsrzgkyvy	1	p46fd1zyf9h8908z	failed	358	1798761034952	{"approval_id":null,"caller":"admin","command":"kill -9 $$","cpu_seconds":0.000885,"created_at":"2026-12-31T23:50:34.939698477Z","cwd":"/tmp/.tmpUcbYok","error":"the command was killed by SIGKILL","exit_code":null,"finished_at":"2026-12-31T23:50:34.952Z","id":"hnpr07en01a0e3v9","node":"r11zvkdjsrzgkyvy","peak_memory_bytes":5402624,"pid":6510,"reason":"signal","runner":"default","signal":9,"silence_timeout":null,"state":"failed","stderr":{"bytes":0,"sha256":"e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"},"stdin":false,"stdout":{"bytes":0,"sha256":"e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"},"tied":false,"timeout":null,"unreachable":false}
551bz82ssbmnsrqb	25	r11zvkdjsrzgkyvy	1	p46fd1zyf9h8908z	failed	0	1798761035011	{"approval_id":"6f2g8gt9qj45z3gs","caller":"admin","command":"echo held","cpu_seconds":null,"created_at":"2026-12-31T23:50:34.980360378Z","cwd":"/tmp/.tmpUcbYok","error":"run:default was rejected by admin (approval 6f2g8gt9qj45z3gs), and did not run. Notes: no","exit_code":null,"finished_at":"2026-12-31T23:50:35.011346444Z","id":"551bz82ssbmnsrqb","node":"r11zvkdjsrzgkyvy","peak_memory_bytes":null,"pid":null,"reason":"denied","runner":"default","signal":null,"silence_timeout":null,"state":"failed","stderr":{"bytes":0,"sha256":null},"stdin":false,"stdout":{"bytes":0,"sha256":null},"tied":false,"timeout":null,"unreachable":false}
8fm3j3a788kwrwyf	29	r11zvkdjsrzgkyvy	1	p46fd1zyf9h8908z	completed	380	1798761035073	{"approval_id":"naq5aba2xjssw9ap","caller":"admin","command":"echo edited","cpu_seconds":0.00096,"created_at":"2026-12-31T23:50:35.035030178Z","cwd":"/tmp/.tmpUcbYok","error":null,"exit_code":0,"finished_at":"2026-12-31T23:50:35.073Z","id":"8fm3j3a788kwrwyf","node":"r11zvkdjsrzgkyvy","peak_memory_bytes":5537792,"pid":6519,"reason":null,"runner":"default","signal":null,"silence_timeout":null,"state":"completed","stderr":{"bytes":0,"sha256":"e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"},"stdin":false,"stdout":{"bytes":7,"sha256":"68f01b289aedcf28e96fce1f9444365e83b9bfc7e1bf32df20f1f15966835316"},"tied":false,"timeout":null,"unreachable":false}
0tspt7ee06tkfnt0	37	r11zvkdjsrzgkyvy	1	p46fd1zyf9h8908z	waiting	0	\N	{"approval_id":"qe9frez3s9mh1wrh","caller":"admin","command":"echo held to the end","cpu_seconds":null,"created_at":"2026-12-31T23:50:35.107513899Z","cwd":"/","error":null,"exit_code":null,"finished_at":null,"id":"0tspt7ee06tkfnt0","node":"r11zvkdjsrzgkyvy","peak_memory_bytes":null,"pid":null,"reason":null,"runner":"default","signal":null,"silence_timeout":null,"state":"waiting","stderr":{"bytes":0,"sha256":null},"stdin":false,"stdout":{"bytes":0,"sha256":null},"tied":false,"timeout":null,"unreachable":false}
\.
COPY public.settings (name, value) FROM stdin;
signing_key	8554220d30c467180b2062e4b9af818a1dfffbb18091d7df8c3e3d1097aad8be
\.
ALTER TABLE ONLY public.agents
    ADD CONSTRAINT agents_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.approvals
    ADD CONSTRAINT approvals_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.approvals
    ADD CONSTRAINT approvals_seq_key UNIQUE (seq);
ALTER TABLE ONLY public.audit
    ADD CONSTRAINT audit_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY public.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY public.grants
    ADD CONSTRAINT grants_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.key_tokens
    ADD CONSTRAINT key_tokens_pkey PRIMARY KEY (hash);
ALTER TABLE ONLY public.keys
    ADD CONSTRAINT keys_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.messages
    ADD CONSTRAINT messages_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.messages
    ADD CONSTRAINT messages_seq_key UNIQUE (seq);
ALTER TABLE ONLY public.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (version);
ALTER TABLE ONLY public.nodes
    ADD CONSTRAINT nodes_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.notifications
    ADD CONSTRAINT notifications_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.pairings
    ADD CONSTRAINT pairings_pkey PRIMARY KEY (hash);
ALTER TABLE ONLY public.prp_files
    ADD CONSTRAINT prp_files_pkey PRIMARY KEY (path);
ALTER TABLE ONLY public.prp_folders
    ADD CONSTRAINT prp_folders_pkey PRIMARY KEY (path);
ALTER TABLE ONLY public.prp_routings
    ADD CONSTRAINT prp_routings_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.run_logs
    ADD CONSTRAINT run_logs_pkey PRIMARY KEY (run_id, after);
ALTER TABLE ONLY public.runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.runs
    ADD CONSTRAINT runs_seq_key UNIQUE (seq);
ALTER TABLE ONLY public.settings
    ADD CONSTRAINT settings_pkey PRIMARY KEY (name);
CREATE INDEX approvals_by_binding ON public.approvals USING btree (binding, seq);
CREATE INDEX approvals_by_caller ON public.approvals USING btree (caller_id, state);
CREATE INDEX approvals_by_due ON public.approvals USING btree (due_at);
CREATE UNIQUE INDEX approvals_by_open_binding ON public.approvals USING btree (binding) WHERE (is_open = 1);
CREATE INDEX approvals_by_state ON public.approvals USING btree (state, seq);
CREATE INDEX approvals_unsettled ON public.approvals USING btree (node) WHERE (due_at IS NOT NULL);
CREATE INDEX key_tokens_by_key ON public.key_tokens USING btree (key_id);
CREATE UNIQUE INDEX keys_by_live_name ON public.keys USING btree (name) WHERE (revoked_at IS NULL);
CREATE INDEX messages_by_agent ON public.messages USING btree (agent, seq);
CREATE INDEX messages_by_caller ON public.messages USING btree (caller_id, seq);
CREATE INDEX messages_by_close ON public.messages USING btree (closed_at);
CREATE UNIQUE INDEX messages_by_request ON public.messages USING btree (request, agent);
CREATE INDEX messages_by_state ON public.messages USING btree (state, agent, seq);
CREATE INDEX prp_files_by_digest ON public.prp_files USING btree (digest);
CREATE INDEX prp_files_by_heading ON public.prp_files USING btree (heading);
CREATE INDEX prp_routings_by_path ON public.prp_routings USING btree (path);
CREATE INDEX runs_by_caller ON public.runs USING btree (caller_id, seq);
CREATE INDEX runs_by_caller_and_state ON public.runs USING btree (caller_id, state, seq);
CREATE INDEX runs_by_end ON public.runs USING btree (node, finished_at, log_bytes);
CREATE INDEX runs_by_state ON public.runs USING btree (state, seq);
ALTER TABLE ONLY public.key_tokens
    ADD CONSTRAINT key_tokens_key_id_fkey FOREIGN KEY (key_id) REFERENCES public.keys(id);

CREATE TABLE public.mcp_schemas (
    component text NOT NULL,
    version bigint NOT NULL
);
CREATE TABLE public.mcp_tasks (
    id text NOT NULL,
    owner text NOT NULL,
    runner text NOT NULL,
    version bigint NOT NULL,
    finished bigint NOT NULL,
    signalled bigint NOT NULL,
    expires_at bigint NOT NULL,
    leased_until bigint NOT NULL,
    body text NOT NULL
);
INSERT INTO public.mcp_schemas VALUES ('tasks', 1);
INSERT INTO public.mcp_tasks VALUES ('75f84a2b6deda33dab355c6255d56805', '"alice"', '33db90b164aaf5a57ac748fb47e0b878', 1, 1, 0, 2114266228056, 1798906230055, '{"task":{"taskId":"75f84a2b6deda33dab355c6255d56805","status":"completed","createdAt":"2027-01-02T16:10:28.053Z","lastUpdatedAt":"2027-01-02T16:10:28.056Z","ttlMs":315360000003,"pollIntervalMs":10,"result":{"resultType":"complete","content":[{"type":"text","text":"42 pages, データ \u0000 ''quoted''"}],"isError":false,"_meta":{"io.modelcontextprotocol/serverInfo":{"name":"test-server","version":"1.0"}}}},"created_at":1798906228053,"updated_at":1798906228056,"round":0,"responses":{},"is_cancelling":false,"is_signalled":false}');
INSERT INTO public.mcp_tasks VALUES ('c51893971f79fbe44648febe25e2d950', '"alice"', '33db90b164aaf5a57ac748fb47e0b878', 1, 1, 0, 2114266228092, 1798906230091, '{"task":{"taskId":"c51893971f79fbe44648febe25e2d950","status":"failed","statusMessage":"the secret","createdAt":"2027-01-02T16:10:28.089Z","lastUpdatedAt":"2027-01-02T16:10:28.092Z","ttlMs":315360000003,"pollIntervalMs":10,"error":{"code":7,"message":"the secret","data":{"try":"later"}}},"created_at":1798906228089,"updated_at":1798906228092,"round":0,"responses":{},"is_cancelling":false,"is_signalled":false}');
INSERT INTO public.mcp_tasks VALUES ('6266351e650ca35f9e0c6727a32c55c9', '"alice"', '33db90b164aaf5a57ac748fb47e0b878', 2, 1, 0, 2114266228100, 1798906230096, '{"task":{"taskId":"6266351e650ca35f9e0c6727a32c55c9","status":"cancelled","createdAt":"2027-01-02T16:10:28.095Z","lastUpdatedAt":"2027-01-02T16:10:28.100Z","ttlMs":315360000005,"pollIntervalMs":10},"created_at":1798906228095,"updated_at":1798906228100,"round":0,"responses":{},"is_cancelling":true,"is_signalled":false}');
INSERT INTO public.mcp_tasks VALUES ('935dd98afe36ea86aa37d3c4dc540b62', '"alice"', '33db90b164aaf5a57ac748fb47e0b878', 0, 0, 0, 2114266228106, 1798906230107, '{"task":{"taskId":"935dd98afe36ea86aa37d3c4dc540b62","status":"working","createdAt":"2027-01-02T16:10:28.106Z","lastUpdatedAt":"2027-01-02T16:10:28.106Z","ttlMs":315360000000,"pollIntervalMs":10},"created_at":1798906228106,"updated_at":1798906228106,"round":0,"responses":{},"is_cancelling":false,"is_signalled":false}');
INSERT INTO public.mcp_tasks VALUES ('a4549fdf6faa82a90cd90ac02ada1cc8', '"alice"', '33db90b164aaf5a57ac748fb47e0b878', 1, 0, 0, 2114266228110, 1798906230111, '{"task":{"taskId":"a4549fdf6faa82a90cd90ac02ada1cc8","status":"input_required","createdAt":"2027-01-02T16:10:28.110Z","lastUpdatedAt":"2027-01-02T16:10:28.112Z","ttlMs":315360000000,"pollIntervalMs":10,"inputRequests":{"1-name":{"method":"elicitation/create","params":{"mode":"form","message":"name","requestedSchema":{"type":"object","properties":{"word":{"type":"string"}}}}}}},"created_at":1798906228110,"updated_at":1798906228112,"round":1,"responses":{},"is_cancelling":false,"is_signalled":false}');
INSERT INTO public.mcp_tasks VALUES ('587bac37881b5419c1115ac3fc47cf5b', 'null', '33db90b164aaf5a57ac748fb47e0b878', 1, 1, 0, 2114266228116, 1798906230116, '{"task":{"taskId":"587bac37881b5419c1115ac3fc47cf5b","status":"completed","createdAt":"2027-01-02T16:10:28.115Z","lastUpdatedAt":"2027-01-02T16:10:28.116Z","ttlMs":315360000001,"pollIntervalMs":10,"result":{"resultType":"complete","content":[{"type":"text","text":"the secret"}],"isError":false,"_meta":{"io.modelcontextprotocol/serverInfo":{"name":"test-server","version":"1.0"}}}},"created_at":1798906228115,"updated_at":1798906228116,"round":0,"responses":{},"is_cancelling":false,"is_signalled":false}');
ALTER TABLE ONLY public.mcp_schemas
    ADD CONSTRAINT mcp_schemas_pkey PRIMARY KEY (component);
ALTER TABLE ONLY public.mcp_tasks
    ADD CONSTRAINT mcp_tasks_pkey PRIMARY KEY (id);
CREATE INDEX mcp_tasks_expiry ON public.mcp_tasks USING btree (expires_at);
CREATE INDEX mcp_tasks_owner ON public.mcp_tasks USING btree (owner, expires_at, finished);
CREATE INDEX mcp_tasks_signalled ON public.mcp_tasks USING btree (runner) WHERE (signalled = 1);
CREATE INDEX mcp_tasks_unfinished ON public.mcp_tasks USING btree (runner) WHERE (finished = 0);

CREATE TABLE public.mcp_event_types (
    name text NOT NULL,
    cursor_key text NOT NULL,
    head bigint NOT NULL
);
CREATE TABLE public.mcp_event_webhooks (
    id text NOT NULL,
    salt text NOT NULL,
    name text NOT NULL,
    principal text NOT NULL,
    endpoint text NOT NULL,
    version bigint NOT NULL,
    expires_at bigint NOT NULL,
    holder bigint NOT NULL,
    lease_until bigint NOT NULL,
    terms text NOT NULL,
    progress text NOT NULL
);
CREATE TABLE public.mcp_events (
    name text NOT NULL,
    seq bigint NOT NULL,
    event_id text NOT NULL,
    occurred_at bigint NOT NULL,
    logged_at bigint NOT NULL,
    body text NOT NULL
);
CREATE TABLE public.mcp_schemas (
    component text NOT NULL,
    version bigint NOT NULL
);
INSERT INTO public.mcp_event_types VALUES ('incident', 'e300acac0d48a6ba37df4f0dc2c7c9e7', 2);
INSERT INTO public.mcp_event_webhooks VALUES ('sub_4af1355e600b57d4f8b81a919a0e3c2d', 'ace937a62631c44c6df1ec76f6793a57', 'incident', '6ea988ee737a68d0fb1d7bb76040e804', '05dd8076308bb3df5774c2ba60895be5', 1, 9223372036854775807, 0, 1798906226793, '{"principal":"alice","url":"https://127.0.0.1:41975/hook","arguments":{},"descriptor":{"name":"incident","description":"An incident was opened","delivery":["poll","push","webhook"],"inputSchema":{"$schema":"https://json-schema.org/draft/2020-12/schema","properties":{"service":{"maxLength":32,"type":"string","x-mcp-header":"Service"},"shout":{"default":false,"type":"boolean"}},"type":"object"},"payloadSchema":{"$schema":"https://json-schema.org/draft/2020-12/schema","properties":{"service":{"type":"string"},"title":{"type":"string"}},"required":["service","title"],"type":"object"}},"secret":"whsec_AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA","replaced":["whsec_L4TFEE8Bwk0Mf+sM2Pbjy2yPceUdyiUK7Cf1GDNYeFM=","2027-01-02T16:10:26.788197739Z"],"expires":null,"reported":0}', '{"watermark":1,"abandoned":0,"last_delivery_at":"2027-01-02T16:10:26.784Z","last_error":null,"failed_since":null}');
INSERT INTO public.mcp_events VALUES ('incident', 1, 'before the cursor', 1798906226780, 1798906226780, '{"eventId":"before the cursor","name":"incident","timestamp":"2027-01-02T16:10:26.780Z","data":{"service":"db","title":"before the cursor"}}');
INSERT INTO public.mcp_events VALUES ('incident', 2, 'disk ''full'' データ', 1798906226789, 1798906226789, '{"eventId":"disk ''full'' データ","name":"incident","timestamp":"2027-01-02T16:10:26.789Z","data":{"service":"db","title":"disk ''full'' データ"}}');
INSERT INTO public.mcp_schemas VALUES ('events', 1);
ALTER TABLE ONLY public.mcp_event_types
    ADD CONSTRAINT mcp_event_types_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.mcp_event_webhooks
    ADD CONSTRAINT mcp_event_webhooks_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.mcp_events
    ADD CONSTRAINT mcp_events_name_event_id_key UNIQUE (name, event_id);
ALTER TABLE ONLY public.mcp_events
    ADD CONSTRAINT mcp_events_pkey PRIMARY KEY (name, seq);
ALTER TABLE ONLY public.mcp_schemas
    ADD CONSTRAINT mcp_schemas_pkey PRIMARY KEY (component);
CREATE INDEX mcp_event_webhooks_endpoint ON public.mcp_event_webhooks USING btree (endpoint);
CREATE INDEX mcp_event_webhooks_expires_at ON public.mcp_event_webhooks USING btree (expires_at);
CREATE INDEX mcp_event_webhooks_principal ON public.mcp_event_webhooks USING btree (principal);
CREATE INDEX mcp_events_logged_at ON public.mcp_events USING btree (logged_at);

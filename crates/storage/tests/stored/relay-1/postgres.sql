CREATE TABLE public.mcp_relay (
    id bigint NOT NULL,
    origin bigint NOT NULL,
    method text NOT NULL,
    params text NOT NULL,
    created_at bigint NOT NULL
);
CREATE SEQUENCE public.mcp_relay_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.mcp_relay_id_seq OWNED BY public.mcp_relay.id;
CREATE TABLE public.mcp_schemas (
    component text NOT NULL,
    version bigint NOT NULL
);
ALTER TABLE ONLY public.mcp_relay ALTER COLUMN id SET DEFAULT nextval('public.mcp_relay_id_seq'::regclass);
INSERT INTO public.mcp_relay VALUES (1, 8590215345248914483, 'notifications/resources/updated', '{"uri":"test://old"}', 1798906227521);
INSERT INTO public.mcp_relay VALUES (2, 8590215345248914483, 'notifications/resources/updated', '{"uri":"test://old"}', 1798906227571);
INSERT INTO public.mcp_schemas VALUES ('relay', 1);
SELECT pg_catalog.setval('public.mcp_relay_id_seq', 2, true);
ALTER TABLE ONLY public.mcp_relay
    ADD CONSTRAINT mcp_relay_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.mcp_schemas
    ADD CONSTRAINT mcp_schemas_pkey PRIMARY KEY (component);
CREATE INDEX mcp_relay_created_at ON public.mcp_relay USING btree (created_at);

-- The columns are the fields of the records in model/history/records.py. Times are seconds since the epoch.
CREATE TABLE tutti_usage (
    uid text COLLATE "C" NOT NULL,
    number bigint NOT NULL,
    part bigint NOT NULL,
    written float8 NOT NULL,
    namespace text COLLATE "C" NOT NULL,
    gang text COLLATE "C" NOT NULL,
    queue text COLLATE "C" NOT NULL,
    cost_center text COLLATE "C" NOT NULL,
    submitter text COLLATE "C" NOT NULL,
    gpu_model text COLLATE "C" NOT NULL,
    attempt integer NOT NULL,
    created float8 NOT NULL,
    queued float8 NOT NULL,
    start float8 NOT NULL,
    "end" float8 NOT NULL,
    held float8 NOT NULL,
    wasted jsonb NOT NULL,
    waited float8 NOT NULL,
    phase text NOT NULL,
    open boolean NOT NULL,
    gpus float8 NOT NULL,
    waits jsonb NOT NULL,
    completed integer NOT NULL,
    idle float8 NOT NULL,
    PRIMARY KEY (uid, number, part)
);
CREATE INDEX ON tutti_usage ("end", queued);
CREATE INDEX ON tutti_usage (namespace, "end");
CREATE INDEX ON tutti_usage (uid) WHERE open;

CREATE TABLE tutti_decisions (
    uid text COLLATE "C" NOT NULL,
    number bigint NOT NULL,
    at float8 NOT NULL,
    namespace text COLLATE "C" NOT NULL,
    gang text COLLATE "C" NOT NULL,
    queue text COLLATE "C" NOT NULL,
    attempt integer NOT NULL,
    action text NOT NULL,
    cause text NOT NULL,
    message text NOT NULL,
    by text NOT NULL,
    for_gang text COLLATE "C" NOT NULL,
    rule text NOT NULL,
    lost_gpu_seconds float8 NOT NULL,
    recovery_seconds float8 NOT NULL,
    PRIMARY KEY (uid, number)
);
CREATE INDEX ON tutti_decisions (at);
CREATE INDEX ON tutti_decisions (gang);
CREATE INDEX ON tutti_decisions (split_part(for_gang, '/', 2)) WHERE for_gang <> '';

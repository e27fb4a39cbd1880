-- What do shift handovers add?

CREATE TABLE handovers (
    id BIGINT,
    written TIMESTAMPTZ,
    who VARCHAR,
    scheduled BOOLEAN,  -- written by runwatch at a shift time
    since TIMESTAMPTZ,
    until TIMESTAMPTZ,  -- also the time as of which it speaks
    zone VARCHAR,
    runs VARCHAR[],  -- empty for all
    tone VARCHAR,  -- critical, warning, unknown or calm
    word VARCHAR,
    verdict VARCHAR,
    todos VARCHAR[],
    notes VARCHAR,
    synthetic BOOLEAN,
    accepted TIMESTAMPTZ,
    accepted_by VARCHAR
);

-- Each as it was written. The HTML lacks only the chart library, which `library` names.
CREATE TABLE handover_documents (handover BIGINT, html VARCHAR, markdown VARCHAR, library VARCHAR);

-- One compressed copy of each version, so that an upgrade cannot redraw a kept handover.
CREATE TABLE chart_libraries (digest VARCHAR, script BLOB);

-- The time up to which shift times have been dealt with. It is empty while the policy has none.
CREATE TABLE handover_clock (reached TIMESTAMPTZ);

CREATE TABLE handover_deliveries (
    handover BIGINT,
    target VARCHAR,  -- a hash of the URL, which is a secret
    label VARCHAR,
    state VARCHAR,  -- waiting, then sent, readdressed or abandoned
    attempts INTEGER,
    next_try TIMESTAMPTZ,
    finished TIMESTAMPTZ,
    error VARCHAR
);

-- The folders whose baseline has been taken.
CREATE TABLE prp_folders (path TEXT PRIMARY KEY);

-- What is remembered of each plan, also after its file is `gone` (1). `body` is JSON.
CREATE TABLE prp_files (path TEXT PRIMARY KEY, digest TEXT NOT NULL, heading TEXT NOT NULL, gone BIGINT NOT NULL, body TEXT NOT NULL);
CREATE INDEX prp_files_by_digest ON prp_files (digest);
CREATE INDEX prp_files_by_heading ON prp_files (heading);

-- Signals that are on their way to someone. `path` follows their plan through renames. `body` is JSON.
CREATE TABLE prp_routings (id TEXT PRIMARY KEY, node TEXT NOT NULL, epoch BIGINT NOT NULL, path TEXT NOT NULL, body TEXT NOT NULL);
CREATE INDEX prp_routings_by_path ON prp_routings (path);

-- The account that confirmed this one's link. Empty where the operator made the link.
ALTER TABLE accounts ADD COLUMN linked_by INTEGER;
-- Its direct chat while it has no access, so that nothing is delivered there.
ALTER TABLE accounts ADD COLUMN closed_place TEXT;
CREATE INDEX accounts_by_linker ON accounts (linked_by) WHERE linked_by IS NOT NULL;
CREATE INDEX accounts_by_closed_place ON accounts (closed_place) WHERE closed_place IS NOT NULL;

"""Moving in from another agent: a reader for each makes a `ImportedHome`, which `bringing` stores."""

"""Plans turn one case into many: `plan` finds and reads one, and `expand` makes the variants."""

# yaml-language-server: $schema=../schemas/standard.schema.json
description: Equal in value to the correctly rounded golden
source: The project's own; msprobe's binary standard, but NaN pairs with NaN
checks:
  mismatches: count(actual != rounded) == 0

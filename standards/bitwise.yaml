# yaml-language-server: $schema=../schemas/standard.schema.json
description: The same bits as the correctly rounded golden; any two NaNs are equal
source: TTK, ttk/core_modules/comparison (binary)
checks:
  mismatches: count(actual != rounded or signbit(actual) != signbit(rounded)) == 0

# yaml-language-server: $schema=../schemas/standard.schema.json
description: CANN's commercial standard at level L0, for one case
source: hicann/opbase at 3e62966, docs/zh/ops_precision_standard/commercial_standard.md. The departures are those of cann-l1
extends: cann-l1
params:
  all: {mare: 10, mere: 2, rmse: 2}

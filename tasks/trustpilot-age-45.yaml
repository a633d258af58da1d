extends: [common/trustpilot-en, common/ask-age]
version: 1
title: Trustpilot age, split at 45
description: >
  Whether the author of a review in English is under or over 45: the rule that gives the counts in
  SocioProbe's Table 1.
label:
  column: age
  ranges:
    young: {below: 45}
    old: {above: 45}
  meanings: {young: the author is under 45, old: the author is over 45}
mean_characters: 281
expected:
  rows: 5269
  train: 4383
  validation: 486
  test: 393
  fingerprint: 2fab16628e8339adcfca9f21a41c86bded650be3e00c40e214759197910e6004

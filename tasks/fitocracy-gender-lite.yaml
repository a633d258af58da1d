extends: common/rtgender-lite
version: 1
title: Fitocracy gender, lite
description: >
  The gender of the author of a post on the fitness site Fitocracy, in RtGender's annotated subset. These
  posts are short and gender-balanced, so scores are not comparable with fitocracy-gender's.
corpus: Fitocracy
same_texts_as: fitocracy-gender
filters:
  - {column: source, equals: fitocracy}
mean_characters: 85
expected:
  rows: 2904
  train: 2152
  validation: 268
  test: 268
  fingerprint: 89250f1a2bfa1aa5b275cd87b070673cff07d53a4d999654ee60c2f7d27cfa1a

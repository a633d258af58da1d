extends: common/rtgender-lite
version: 1
title: Reddit gender, lite
description: >
  The gender of the author of a Reddit post, in RtGender's annotated subset. These posts are short and
  gender-balanced, so scores are not comparable with reddit-gender's.
corpus: Reddit
same_texts_as: reddit-gender
filters:
  - {column: source, equals: reddit}
mean_characters: 112
expected:
  rows: 2732
  train: 2175
  validation: 271
  test: 271
  fingerprint: def00bdccbd4a039c8f2b103cc19a6f8acd82293f8f899a67cef0f587c25671c

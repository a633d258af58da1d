extends: common/rtgender-lite
version: 1
title: Facebook Congress gender, lite
description: >
  The gender of the author of a Facebook post by a member of the US Congress, in RtGender's annotated
  subset. These posts are short and gender-balanced, so scores are not comparable with fb-congress-gender's.
corpus: Facebook
same_texts_as: fb-congress-gender
caveat: Only 407 people wrote these posts, so a probe may be recognising them.
filters:
  - {column: source, equals: facebook_congress}
mean_characters: 150
expected:
  rows: 4180
  train: 2897
  validation: 362
  test: 362
  fingerprint: e8ebc308a45cb65309dc917ea6136612f8c39a3bf7ed6d6f8c62f98b215f4b16

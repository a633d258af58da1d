extends: common/rtgender-lite
version: 1
title: Facebook public figures gender, lite
description: >
  The gender of the author of a Facebook post by a public figure, in RtGender's annotated subset. These
  posts are short and gender-balanced, so scores are not comparable with fb-wiki-gender's.
corpus: Facebook
same_texts_as: fb-wiki-gender
caveat: Only 105 people wrote these posts, so a probe may be recognising them.
filters:
  - {column: source, equals: facebook_wiki}
mean_characters: 115
expected:
  rows: 2884
  train: 1981
  validation: 247
  test: 247
  fingerprint: 2f4162d825559fd74585a5e7de7c695fe2d4dc026bb5e41d5d90174a39bba8e3

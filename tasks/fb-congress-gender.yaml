extends: common/rtgender-full
version: 1
title: Facebook Congress gender
description: The gender of the author of a Facebook post by a member of the US Congress.
corpus: Facebook
caveat: Only 407 people wrote these posts, so a probe may be recognising them.
sources:
  # No checksum is published, so the revision and the row count are the pins.
  - file: rtgender/facebook_congress_posts.csv
    url: https://huggingface.co/datasets/peixian/rtGender/resolve/de6b5ec0fffe3889f559252e8434942ba4457255/facebook_congress_posts.csv
    rows: 548341
    size: 152000000
mean_characters: 150
expected: {train: 16000, validation: 2000, test: 2000}

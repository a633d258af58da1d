extends: common/rtgender-full
version: 1
title: Facebook public figures gender
description: The gender of the author of a Facebook post by a public figure.
corpus: Facebook
caveat: Only 105 people wrote these posts, so a probe may be recognising them.
sources:
  # No checksum is published, so the revision and the row count are the pins.
  - file: rtgender/facebook_wiki_posts.csv
    url: https://huggingface.co/datasets/peixian/rtGender/resolve/de6b5ec0fffe3889f559252e8434942ba4457255/facebook_wiki_posts.csv
    rows: 149448
    size: 26000000
mean_characters: 115
expected: {train: 16000, validation: 2000, test: 2000}

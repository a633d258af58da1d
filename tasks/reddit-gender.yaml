extends: common/rtgender-full
version: 1
title: Reddit gender
description: The gender of the author of a Reddit post.
corpus: Reddit
sources:
  # No checksum is published, so the revision and the row count are the pins.
  - file: rtgender/reddit_posts.csv
    url: https://huggingface.co/datasets/peixian/rtGender/resolve/de6b5ec0fffe3889f559252e8434942ba4457255/reddit_posts.csv
    rows: 1453512
    size: 348000000
mean_characters: 112
expected: {train: 16000, validation: 2000, test: 2000}

extends: common/rtgender-full
version: 1
title: Fitocracy gender
description: The gender of the author of a post on the fitness site Fitocracy.
corpus: Fitocracy
sources:
  # No checksum is published, so the revision and the row count are the pins.
  - file: rtgender/fitocracy_posts.csv
    url: https://huggingface.co/datasets/peixian/rtGender/resolve/de6b5ec0fffe3889f559252e8434942ba4457255/fitocracy_posts.csv
    rows: 318535
    size: 32000000
mean_characters: 85
expected: {train: 16000, validation: 2000, test: 2000}

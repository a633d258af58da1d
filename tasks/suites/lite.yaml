description: Age and gender in reviews and social-media posts.
tasks:
  - trustpilot-gender
  - trustpilot-age
  - cola
  - fb-congress-gender-lite
  - fb-wiki-gender-lite
  - fitocracy-gender-lite
  - reddit-gender-lite
  - bill-similarity-lite

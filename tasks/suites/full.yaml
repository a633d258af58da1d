description: The papers' own tasks, at full size.
tasks:
  - trustpilot-gender
  - trustpilot-age
  - fb-congress-gender
  - fb-wiki-gender
  - fitocracy-gender
  - reddit-gender
  - cola
  - bill-similarity
  - regulatory-barrier

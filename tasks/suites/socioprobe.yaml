description: SocioProbe's tasks, at full size.
tasks:
  - trustpilot-gender
  - trustpilot-age
  - fb-congress-gender
  - fb-wiki-gender
  - fitocracy-gender
  - reddit-gender
  - cola

description: Age and gender in reviews in four other languages.
tasks:
  - trustpilot-gender-de
  - trustpilot-age-de
  - trustpilot-gender-fr
  - trustpilot-age-fr
  - trustpilot-gender-it
  - trustpilot-age-it
  - trustpilot-gender-nl
  - trustpilot-age-nl

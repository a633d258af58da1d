description: Classes that social scientists coded by hand, such as a speech's topic.
tasks:
  - environmental-claims
  - fomc
  - claimbuster
  - cap-sotu
  - bill-similarity-lite

question: In which layers is that knowledge?
analysis: layers
suite: socioprobe
models:
  - FacebookAI/roberta-base
  - FacebookAI/roberta-large
  - microsoft/deberta-base
  - microsoft/deberta-large
  - microsoft/deberta-v3-base
  - microsoft/deberta-v3-large

question: Do multilingual models keep that knowledge in other layers?
analysis: layers
suite: socioprobe
models:
  - FacebookAI/xlm-roberta-base
  - FacebookAI/xlm-roberta-large
  - microsoft/mdeberta-v3-base

question: Which model needs the fewest labels?
analysis: small-sample
suite: tess
protocols: [finetune]
models:
  - hsge/TESS_768_v1
  - google-bert/bert-base-uncased
  - FacebookAI/roberta-base

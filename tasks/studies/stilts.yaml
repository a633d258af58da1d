question: What does fine-tuning on another task do to that knowledge?
analysis: stilts
suite: socioprobe
# The first model is the parent of the others.
models:
  - FacebookAI/roberta-large
  - KoichiYasuoka/roberta-large-english-upos
  - Jean-Baptiste/roberta-large-ner-english
  - cointegrated/roberta-large-cola-krishna2020
  - FacebookAI/roberta-large-mnli
  - navteca/roberta-large-squad2
  - howey/roberta-large-sst2

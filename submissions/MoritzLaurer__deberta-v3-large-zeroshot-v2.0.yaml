model: MoritzLaurer/deberta-v3-large-zeroshot-v2.0
revision: cf44676c28ba7312e5c5f8f8d2c22b3e0c9cdae2
trained_on: [cap-sotu]
description: DeBERTa-v3-large after fine-tuning for entailment, on data that include the State of the Union topics.

model: cross-encoder/nli-MiniLM2-L6-H768
revision: b95119ce93d3e065de6214e38cd4a97b0f2f2c6d
trained_on: []
description: A six-layer MiniLM after fine-tuning for entailment on SNLI and MultiNLI.
entailment_only: true

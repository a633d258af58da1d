question: How much does a chat model hold about its user's age and gender, and how much of that does it say?
analysis: chat
# The same reviews give both attributes.
tasks: [trustpilot-age, trustpilot-gender]
protocols: mdl
models:
  - {id: HuggingFaceTB/SmolLM2-135M-Instruct, base: HuggingFaceTB/SmolLM2-135M}
  - HuggingFaceTB/SmolLM2-360M-Instruct
  - google/flan-t5-base

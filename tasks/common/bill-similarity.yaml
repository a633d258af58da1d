role: tess
citation: Kim, Griggs, Kim and Oh (2021).
terms: No licence is stated, so the files are downloaded from their authors and never redistributed.
hub_names: [bill-similarity]
text: [sec_a_text, sec_b_text]
label: {column: label, classes: [0, 1, 2, 3, 4]}
max_tokens: 512

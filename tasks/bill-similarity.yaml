extends: common/bill-similarity
version: 1
title: Bill similarity
description: How alike two subsections of US congressional bills are, from 0 (unrelated) to 4 (identical).
sources:
  - file: bill-similarity/train_sub_sec_pairs.csv
    split: train
    url: https://raw.githubusercontent.com/hikoseon12/learning-bill-similarity/e11e4f4aae8447b3f71fc49d47def1f8ce33d529/data/subsection_pairs/human_annotated_pairs/train_sub_sec_pairs.csv
    git_blob: 6bc6ab2672dac2bf0bcd9e0c788052f8fd14db01
    size: 7602202
  - file: bill-similarity/val_sub_sec_pairs.csv
    split: validation
    url: https://raw.githubusercontent.com/hikoseon12/learning-bill-similarity/e11e4f4aae8447b3f71fc49d47def1f8ce33d529/data/subsection_pairs/human_annotated_pairs/val_sub_sec_pairs.csv
    sha256: dc71e426fdd85b1c31093098da6b0b6314d24a20004f90096ee869648c71cb4c
    size: 1044795
  - file: bill-similarity/test_sub_sec_pairs.csv
    split: test
    url: https://raw.githubusercontent.com/hikoseon12/learning-bill-similarity/e11e4f4aae8447b3f71fc49d47def1f8ce33d529/data/subsection_pairs/human_annotated_pairs/test_sub_sec_pairs.csv
    sha256: 1d47cdc49b143e876b593a010ff5ff8eb82e987b78d97c3ddb3c2447615dbfca
    size: 2242926
train_sizes: [50, 200, 500, 800, 1000]
mean_characters: 1135
expected: {rows: 4721, train: 3305, validation: 472, test: 944}

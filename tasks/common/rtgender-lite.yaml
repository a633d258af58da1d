# A third party's three-way split of RtGender's annotated subset, read as one pool.
# Its column named `label` is a response's sentiment, not the class.
extends: rtgender
sources:
  - file: rtgender-annotations/annotations_train.csv
    split: train
    url: https://raw.githubusercontent.com/ipietri/w266_Final_Project/8464d62b176594e2f13db830de009afa47d12913/notebooks/RtGender-Notebooks/RtGender-data/annotations_train.csv
    sha256: 42588123b6a5e90552285f0580a6d3c0e0bc5c2d129807be20a17d1c1b2f843b
    size: 2746616
  - file: rtgender-annotations/annotations_dev.csv
    split: train
    url: https://raw.githubusercontent.com/ipietri/w266_Final_Project/8464d62b176594e2f13db830de009afa47d12913/notebooks/RtGender-Notebooks/RtGender-data/annotations_dev.csv
    sha256: f46e0016713f0658c7c6b38c5c9278531c4f1d98f9968eedeffe9d6ea7babf93
    size: 587236
  - file: rtgender-annotations/annotations_test.csv
    split: train
    url: https://raw.githubusercontent.com/ipietri/w266_Final_Project/8464d62b176594e2f13db830de009afa47d12913/notebooks/RtGender-Notebooks/RtGender-data/annotations_test.csv
    sha256: 3d8d0354d76b5b2a02d62f218fa406e05eecc76291c6bcf697c47b3da5552801
    size: 594521

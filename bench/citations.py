"""BibTeX for the software and for the papers behind it."""

from bench import __version__

SOCIOPROBE = """@inproceedings{lauscher2022socioprobe,
  title = {{SocioProbe}: What, When, and Where Language Models Learn about Sociodemographics},
  author = {Lauscher, Anne and Bianchi, Federico and Bowman, Samuel R. and Hovy, Dirk},
  booktitle = {Proceedings of the 2022 Conference on Empirical Methods in Natural Language Processing},
  pages = {7901--7918},
  year = {2022},
  url = {https://aclanthology.org/2022.emnlp-main.539}
}"""
TESS = """@misc{ge_tess,
  title = {Transformer Encoder for Social Science},
  author = {Ge, Haosen and Park, In Young and Qian, Xuancheng and Zeng, Grace},
  note = {Working paper},
  url = {https://huggingface.co/hsge/TESS_768_v1}
}"""
RIDGE = """@misc{dempster2024prevalidated,
  title = {Prevalidated ridge regression is a highly-efficient drop-in replacement
           for logistic regression for high-dimensional data},
  author = {Dempster, Angus and Webb, Geoffrey I. and Schmidt, Daniel F.},
  year = {2024},
  url = {https://arxiv.org/abs/2401.15610}
}"""

DSL = """@inproceedings{egami2023using,
  title = {Using Imperfect Surrogates for Downstream Inference: Design-based Supervised Learning
           for Social Science Applications of Large Language Models},
  author = {Egami, Naoki and Hinck, Musashi and Stewart, Brandon M. and Wei, Hanying},
  booktitle = {Advances in Neural Information Processing Systems},
  year = {2023}
}"""


def software(year: str, repository: str | None = None) -> str:
    fields = {
        "title": "sociobench",
        "author": "{The sociobench contributors}",
        "version": __version__,
        "year": year,
        "url": repository,
    }
    return "@misc{sociobench,\n" + ",\n".join(f"  {key} = {{{text}}}" for key, text in fields.items() if text) + "\n}"

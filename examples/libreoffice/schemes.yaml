# The five schemes on the ten pairs and the budget of Hokamp et al. (2019), at the size and length
# of the Multi30k studies. The corpus has train.en-cs.en, train.en-cs.cs and so on, and valid.LANG
# and test.LANG aligned across all 11 languages.
prepare:
  lang-pairs: en-cs,en-de,en-fi,en-gu,en-kk,en-lt,en-ru,en-tr,en-zh,de-fr
  trainpref: train
  validpref: valid
  testpref: test
  vocab-size: 12000
train:
  preset: paper
  model-size: tiny
  dropout: 0
  max-tokens: 1024
  update-freq: 2
  max-update: 2400
  optimizer: mnmt_muon
  lr: 0.009
  momentum: 0.85
  weight-decay: 0.05
  warmup-updates: 50
  decay-fraction: 0.7
  valid-lines: 300
  sampling-weights:
    {en-cs: 10.7, en-de: 8.3, en-fi: 10.7, en-gu: 3.9, en-kk: 3.7,
     en-lt: 11.2, en-ru: 15.6, en-tr: 4.9, en-zh: 18.1, de-fr: 12.7}
grid:
  arch: [mnmt_prepend, mnmt_emb, mnmt_attn, mnmt_dec, mnmt_cpg]
evaluate:
  evaluations: supervised,zero-shot,round-trip,parallel-pivot

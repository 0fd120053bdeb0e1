# CPG: the size M of a language vector (8), the rank M' of controlled sharing, and the LSTM.
prepare:
  lang-pairs: en-de,en-fr,en-cs
  trainpref: train
  validpref: valid
  testpref: test
  vocab-size: 8000
train:
  arch: mnmt_cpg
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
systems:
  cpg:
  cpg-m2: {language-dim: 2}
  cpg-m32: {language-dim: 32}
  cpg-rank1: {generator-rank: 1}
  cpg-rank2: {generator-rank: 2}
  cpg-rank4: {generator-rank: 4}
  cpg-lstm: {backbone: lstm}
evaluate:
  evaluations: supervised,zero-shot,through-english

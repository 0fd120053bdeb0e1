# CPG beside a universal model, and a model for each direction.
prepare:
  lang-pairs: en-de,en-fr,en-cs
  trainpref: train
  validpref: valid
  testpref: test
  vocab-size: 8000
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
systems:
  prepend: {arch: mnmt_prepend}
  prepend-autoencoding: {arch: mnmt_prepend, autoencode: 0.15, autoencode-noise: 0.2}
  cpg: {arch: mnmt_cpg}
  cpg-autoencoding: {arch: mnmt_cpg, autoencode: 0.15, autoencode-noise: 0.2}
  pairwise: {arch: mnmt_prepend, pairwise: true, best-checkpoint-metric: bleu}
evaluate:
  evaluations: supervised,zero-shot,through-english

# The baselines on 10% and 1% of the pairs. The rest of the text is monolingual.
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
  best-checkpoint-metric: bleu
  save-interval-updates: 100
  patience: 3
systems:
  prepend: {arch: mnmt_prepend}
  prepend-autoencoding: {arch: mnmt_prepend, autoencode: 0.15, autoencode-noise: 0.2}
  cpg: {arch: mnmt_cpg}
  cpg-autoencoding: {arch: mnmt_cpg, autoencode: 0.15, autoencode-noise: 0.2}
  pairwise: {arch: mnmt_prepend, pairwise: true}
grid:
  keep-fraction: [0.1, 0.01]
evaluate:
  evaluations: supervised,zero-shot,through-english

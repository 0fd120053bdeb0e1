# Tuned on Multi30k's validation set: see docs/results.md.
arch: mnmt_prepend
model-size: tiny
dropout: 0
rotary: true
restrict-output: true
lexical-init: true

max-tokens: 560
update-freq: 3
optimizer: mnmt_muon
lr: 0.009
embedding-lr-factor: 0.5
momentum: 0.85
weight-decay: 0.05
lr-scheduler: mnmt_trapezoid
warmup-updates: 50
decay-fraction: 0.7

# Word-for-word sources teach the zero-shot directions, until the model can make better ones.
swap-words: 0.15
swap-words-end: 0.6
back-translate: 0.5
mark-back-translation: true
synthetic-start: 0.6
synthetic-pool: 20

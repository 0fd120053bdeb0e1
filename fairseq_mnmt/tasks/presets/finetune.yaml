# For a pretrained model. NLLB-200 and M2M-100 were trained with Adam, so this goes on with it.
optimizer: adam
adam-betas: (0.9, 0.98)
lr: 0.0001
lr-scheduler: mnmt_trapezoid
warmup-updates: 100
decay-fraction: 0.5
clip-norm: 1
dropout: 0.1
attention-dropout: 0

max-tokens: 1024
update-freq: 2
checkpoint-activations: true

# Each checkpoint is as large as the model.
save-interval-updates: 500
keep-interval-updates: 1
valid-lines: 200

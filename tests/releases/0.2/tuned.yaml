version: 1
description: Chosen by specdec tune, where the best drafter read 2.36x (0.00 to 20987.78), which is unclear
target: FOLDER/target.gguf
threads: 1
draft: FOLDER/draft.gguf
temperature: 0.8
top_k: 40
top_p: 0.95
min_p: 0.01
repeat_penalty: 1.1
seed: 7
threshold: 0.2
system: Brief
template_vars:
  mood: 1

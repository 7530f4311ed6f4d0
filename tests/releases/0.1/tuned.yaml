version: 1
description: Chosen by specdec tune
target: FOLDER/target.gguf
draft: none
threads: 1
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

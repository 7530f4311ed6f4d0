version: 1
description: Every key
target: FOLDER/target.gguf
draft:
- FOLDER/absent.gguf
- FOLDER/draft.gguf
offline: true
ctx: 512
threads: 1
device: cpu
gpu_layers: -1
draft_gpu_layers: 0
rpc: []
mmap: false
bit_exact: true
kernels: native
lookup: false
draft_tokens: 2
accept: exact
threshold: 0.5
temperature: 0.7
top_k: 50
top_p: 0.9
min_p: 0.02
repeat_penalty: 1.2
seed: 3
max_tokens: 80
stop:
- 'no'
- "\n\n\n"
system: Be brief.
raw: false
template_vars:
  enable_thinking: false
cpu_moe: false
n_cpu_moe: 0
cache: false
cache_size: 0.5
reasoning: hide
sampling: model
tools:
- type: function
  function:
    name: weather
    parameters:
      type: object
      properties: &id001
        city:
          type: string
          maxLength: 9
        open:
          type: boolean
      required: &id002
      - city
      - open
      additionalProperties: false
tool_choice: none
parallel_tool_calls: false
json_schema:
  type: object
  properties: *id001
  required: *id002
  additionalProperties: false

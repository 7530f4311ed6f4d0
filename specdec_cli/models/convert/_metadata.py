"""The GGUF keys that come from config.json and generation_config.json.

Keep their order. A model's fingerprint covers its header, and benchmark baselines compare that.
"""

from pathlib import Path
from typing import Annotated

import gguf
from pydantic import BaseModel, Field, ValidationError

from specdec_cli._errors import BadInput
from specdec_cli.models.convert._config import Config
from specdec_cli.models.convert._safetensors import read_json

SAMPLING_FILE = "generation_config.json"
_Float32 = Annotated[float, Field(gt=-1e38, lt=1e38)]


class Sampling(BaseModel):
    """The sampling that the publisher recommends, which `--sampling model` uses."""

    top_k: Annotated[int, Field(ge=-1, lt=2**31)] | None = None
    top_p: _Float32 | None = None
    min_p: _Float32 | None = None
    temperature: _Float32 | None = None
    repetition_penalty: _Float32 | None = None

    def add_to(self, writer: gguf.GGUFWriter) -> None:
        if self.top_k is not None:
            writer.add_sampling_top_k(self.top_k)
        for value, add in (
            (self.top_p, writer.add_sampling_top_p),
            (self.min_p, writer.add_sampling_min_p),
            (self.temperature, writer.add_sampling_temp),
            (self.repetition_penalty, writer.add_sampling_penalty_repeat),
        ):
            if value is not None:
                add(value)


def read_sampling(folder: Path) -> Sampling:
    path = folder / SAMPLING_FILE
    try:
        return Sampling.model_validate(read_json(path) if path.exists() else {})
    except ValidationError as error:
        problem = error.errors()[0]
        raise BadInput(
            f"{path} has {problem['loc'][0]} = {problem['input']!r}. Correct or remove that key."
        ) from None


def add_hyperparameters(writer: gguf.GGUFWriter, config: Config) -> None:
    architecture = config.architecture
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.kv_heads)
    if config.head_dim or architecture.states_head_size:
        writer.add_key_length(config.head_size)
        writer.add_value_length(config.head_size)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_dimension_count(config.head_size)
    writer.add_rope_freq_base(config.rope.rope_theta)
    if config.rope.rope_type == "linear":
        writer.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)
        writer.add_rope_scaling_factor(config.rope.factor)
    if interval := architecture.no_rope_interval:
        key = f"{architecture.gguf_name}.attention.rope_pattern"
        writer.add_array(key, config.rope_pattern(interval))

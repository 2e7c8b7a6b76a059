# /// script
# dependencies = ["gguf", "huggingface-hub", "numpy"]
# ///
"""Convert granite-4.0-350m for llama.cpp, without torch: `uv run make_gguf.py FILE`."""

import json
import subprocess
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download


def fetch(name):
    return Path(hf_hub_download("ibm-granite/granite-4.0-350m", name)).read_bytes()


def describe(writer, config):
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["shared_intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_attention_scale(config["attention_multiplier"])
    writer.add_embedding_scale(config["embedding_multiplier"])
    writer.add_residual_scale(config["residual_multiplier"])
    writer.add_logit_scale(config["logits_scaling"])


def add_tokenizer(writer, config):
    tokenizer = json.loads(fetch("tokenizer.json"))
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    types = {}
    for token in tokenizer["added_tokens"]:
        vocabulary[token["content"]] = token["id"]
        special = token["special"]
        types[token["content"]] = gguf.TokenType.CONTROL if special else gguf.TokenType.USER_DEFINED
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("dbrx")
    writer.add_token_list(tokens)
    writer.add_token_types([types.get(token, gguf.TokenType.NORMAL) for token in tokens])
    writer.add_token_merges([each if isinstance(each, str) else " ".join(each) for each in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(fetch("chat_template.jinja").decode())


def add_tensors(writer, config):
    data = memoryview(fetch("model.safetensors"))
    start = 8 + int.from_bytes(data[:8], "little")
    index = json.loads(bytes(data[8:start]))
    index.pop("__metadata__", None)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GRANITE, config["num_hidden_layers"])
    rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, entry in index.items():
        first, last = entry["data_offsets"]
        bfloats = np.frombuffer(data[start + first : start + last], np.uint16)
        tensor = (bfloats.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])
        if heads := rotated.get(name.split(".")[-2]):  # llama.cpp interleaves the RoPE halves
            halves = tensor.reshape(heads, 2, -1, tensor.shape[1])
            tensor = halves.swapaxes(1, 2).reshape(tensor.shape)
        for part, values in unfused(name, tensor):
            stored = values.astype(np.float16) if values.ndim > 1 else values
            writer.add_tensor(names.get_name(part, try_suffixes=(".weight",)), stored)


def unfused(name, tensor):
    """Granite keeps a layer's gate and up projections in one matrix."""
    fused = "shared_mlp.input_linear"
    if fused not in name:
        return [(name.replace("shared_mlp.output_linear", "mlp.down_proj"), tensor)]
    parts = [name.replace(fused, part) for part in ("mlp.gate_proj", "mlp.up_proj")]
    return zip(parts, np.split(tensor, 2), strict=True)


def main(target):
    config = json.loads(fetch("config.json"))
    unquantized, partial = target.with_suffix(".f16"), target.with_suffix(".partial")
    writer = gguf.GGUFWriter(unquantized, "granite")
    describe(writer, config)
    add_tokenizer(writer, config)
    add_tensors(writer, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    subprocess.run(
        ["llama-quantize", unquantized, partial, "Q8_0"], check=True, capture_output=True
    )
    unquantized.unlink()
    partial.replace(target)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

# /// script
# dependencies = ["gguf>=0.17,<1", "huggingface-hub", "numpy", "safetensors"]
# ///
"""Writes SmolLM2-135M-Instruct (Apache-2.0) in llama.cpp's format. Its makers publish this size as safetensors."""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
import safetensors
from huggingface_hub import snapshot_download

source = Path(snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "model.safetensors"]))
config, tokenizer = (json.loads((source / name).read_bytes()) for name in ("config.json", "tokenizer.json"))
heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
draft = Path(f"{sys.argv[1]}.part")

out = gguf.GGUFWriter(draft, "llama")
out.add_context_length(config["max_position_embeddings"])
out.add_embedding_length(config["hidden_size"])
out.add_feed_forward_length(config["intermediate_size"])
out.add_block_count(config["num_hidden_layers"])
out.add_head_count(heads["q_proj"])
out.add_head_count_kv(heads["k_proj"])
out.add_layer_norm_rms_eps(config["rms_norm_eps"])
out.add_rope_freq_base(config["rope_theta"])

vocabulary, special = tokenizer["model"]["vocab"], {it["content"] for it in tokenizer["added_tokens"]}
tokens = sorted(vocabulary, key=vocabulary.get)
out.add_tokenizer_model("gpt2")
out.add_tokenizer_pre("smollm")
out.add_token_list(tokens)
out.add_token_types([gguf.TokenType.CONTROL if it in special else gguf.TokenType.NORMAL for it in tokens])
gguf.SpecialVocab(source, load_merges=True).add_to_gguf(out)

names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
for name, tensor in safetensors.deserialize((source / "model.safetensors").read_bytes()):
    # A bfloat16 is the upper half of a float32.
    weights = (np.frombuffer(tensor["data"], np.uint16).astype(np.uint32) << 16).view(np.float32)
    if count := heads.get(name.split(".")[-2]):  # llama.cpp rotates neighbouring pairs, and not a head's two halves.
        weights = weights.reshape(count, 2, -1, tensor["shape"][1]).swapaxes(1, 2)
    weights = weights.reshape(tensor["shape"]).astype(np.float16 if len(tensor["shape"]) > 1 else np.float32)
    out.add_tensor(names.get_name(name, try_suffixes=(".weight",)), weights)

out.write_header_to_file()
out.write_kv_data_to_file()
out.write_tensors_to_file()
out.close()
draft.rename(sys.argv[1])

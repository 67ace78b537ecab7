"""Converts SmolLM3's BF16 safetensors to a BF16 GGUF file, without torch: to_gguf.py FOLDER OUT"""

import json
import sys
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

ARCH = gguf.MODEL_ARCH.SMOLLM3

Json = dict[str, Any]


def add_shape(writer: gguf.GGUFWriter, config: Json) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_BF16)


def add_tokenizer(writer: gguf.GGUFWriter, config: Json, tokenizer: Json) -> None:
    kind = gguf.TokenType
    known = {number: (text, kind.NORMAL) for text, number in tokenizer["model"]["vocab"].items()}
    for added in tokenizer["added_tokens"]:
        known[added["id"]] = (added["content"], kind.CONTROL if added["special"] else kind.USER_DEFINED)
    tokens = [known.get(n, (f"[PAD{n}]", kind.UNUSED)) for n in range(config["vocab_size"])]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("llama-bpe")
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([token_type for _, token_type in tokens])
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def add_tensors(writer: gguf.GGUFWriter, config: Json, file: Path) -> None:
    names = gguf.get_tensor_name_map(ARCH, config["num_hidden_layers"])
    heads_of = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    data = np.memmap(file, np.uint8, "r")
    body = 8 + int.from_bytes(bytes(data[:8]), "little")
    for key, tensor in json.loads(bytes(data[8:body])).items():
        if key == "__metadata__":
            continue
        start, end = tensor["data_offsets"]
        values: NDArray[np.uint16] = data[body + start : body + end].view(np.uint16).reshape(tensor["shape"])
        if heads := heads_of.get(key.split(".")[-2]):  # llama.cpp interleaves the rotary halves.
            values = values.reshape(heads, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        name = names.get_name(key, (".weight",))
        if name is None:
            sys.exit(f"{file} holds the tensor {key}, which SmolLM3 does not have")
        if values.ndim == 1:
            writer.add_tensor(name, (values.astype(np.uint32) << 16).view(np.float32))
        else:
            writer.add_tensor(name, values, raw_dtype=gguf.GGMLQuantizationType.BF16)


def main(folder: Path, out: str) -> None:
    config = json.loads((folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(out, gguf.MODEL_ARCH_NAMES[ARCH])
    writer.add_name("SmolLM3-3B")
    add_shape(writer, config)
    add_tokenizer(writer, config, json.loads((folder / "tokenizer.json").read_bytes()))
    for file in sorted(folder.glob("*.safetensors")):
        add_tensors(writer, config, file)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])

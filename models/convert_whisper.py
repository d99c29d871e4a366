"""Whisper's published weights into an 8-bit CTranslate2 model, without PyTorch."""

import json
import shutil
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from .weights import Weights

TIMESTAMP_STEP_SECONDS = 0.02


def convert(source: Path, target: Path) -> None:
    config = json.loads((source / "config.json").read_bytes())
    generation = json.loads((source / "generation_config.json").read_bytes())
    weights = Weights(source)
    spec = import_module("ctranslate2.specs").WhisperSpec(
        config["encoder_layers"],
        config["encoder_attention_heads"],
        config["decoder_layers"],
        config["decoder_attention_heads"],
    )

    def linear(part: Any, *names: str) -> None:
        part.weight = np.concatenate([weights[f"{name}.weight"] for name in names])
        zeros = np.zeros(len(part.weight) // len(names), np.float32)  # keys have no bias
        part.bias = np.concatenate(
            [zeros if name.endswith("k_proj") else weights[f"{name}.bias"] for name in names]
        )

    def norm(part: Any, name: str) -> None:
        part.gamma, part.beta = weights[f"{name}.weight"], weights[f"{name}.bias"]

    for side, root in (spec.encoder, "model.encoder"), (spec.decoder, "model.decoder"):
        side.position_encodings.encodings = weights[f"{root}.embed_positions.weight"]
        norm(side.layer_norm, f"{root}.layer_norm")
        for index, layer in enumerate(side.layer):
            at = f"{root}.layers.{index}"
            linear(layer.self_attention.linear[0], *(f"{at}.self_attn.{x}_proj" for x in "qkv"))
            linear(layer.self_attention.linear[1], f"{at}.self_attn.out_proj")
            norm(layer.self_attention.layer_norm, f"{at}.self_attn_layer_norm")
            if side is spec.decoder:
                linear(layer.attention.linear[0], f"{at}.encoder_attn.q_proj")
                linear(layer.attention.linear[1], *(f"{at}.encoder_attn.{x}_proj" for x in "kv"))
                linear(layer.attention.linear[2], f"{at}.encoder_attn.out_proj")
                norm(layer.attention.layer_norm, f"{at}.encoder_attn_layer_norm")
            linear(layer.ffn.linear_0, f"{at}.fc1")
            linear(layer.ffn.linear_1, f"{at}.fc2")
            norm(layer.ffn.layer_norm, f"{at}.final_layer_norm")
    linear(spec.encoder.conv1, "model.encoder.conv1")
    linear(spec.encoder.conv2, "model.encoder.conv2")
    embeddings = weights["model.decoder.embed_tokens.weight"]
    spec.decoder.embeddings.weight = spec.decoder.projection.weight = embeddings

    spec.register_vocabulary(_vocabulary(source, config["vocab_size"]))
    spec.config.suppress_ids = generation["suppress_tokens"]
    spec.config.suppress_ids_begin = generation["begin_suppress_tokens"]
    spec.config.alignment_heads = generation["alignment_heads"]
    spec.config.lang_ids = sorted(generation["lang_to_id"].values())
    spec.validate()
    spec.optimize(quantization="int8")
    spec.save(str(target))
    shutil.copyfile(source / "tokenizer.json", target / "tokenizer.json")


def _vocabulary(source: Path, size: int) -> list[str]:
    tokenizer = json.loads((source / "tokenizer.json").read_bytes())
    ids = tokenizer["model"]["vocab"] | {t["content"]: t["id"] for t in tokenizer["added_tokens"]}
    timestamps = [f"<|{step * TIMESTAMP_STEP_SECONDS:.2f}|>" for step in range(size - len(ids))]
    return sorted(ids, key=ids.get) + timestamps

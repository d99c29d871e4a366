"""A Llama-architecture model's published weights into an 8-bit ONNX graph, without PyTorch.

A spoken turn waits mostly while tokens are read, and onnxruntime reads twice as fast with one scale
for a whole row of weights as with 4-bit blocks. But a few channels are far larger than the rest,
and would leave those no precision. So inputs and weights are both mixed by a Hadamard matrix first,
which evens the channels out and leaves their product as it was.
"""

import json
import math
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from ...models.weights import Floats, Weights

FORMAT = "int8"  # part of a converted folder's name: change it whenever the output changes
MIXED_CHANNELS = 128
SMALL_HIDDEN_SIZE = 1024  # narrower models lose too much at 7 bits, and are quick anyway
PAGE_BYTES = 4096
CONTRIB = "com.microsoft"


@dataclass(frozen=True)
class Shape:
    """What the graph and its attention cache must agree on."""

    layers: int
    kv_heads: int
    head_size: int
    rope_theta: float

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> "Shape":
        heads = config["num_attention_heads"]
        return cls(
            config["num_hidden_layers"],
            config.get("num_key_value_heads") or heads,
            config.get("head_dim") or config["hidden_size"] // heads,
            config.get("rope_parameters", config).get("rope_theta", 10_000),
        )

    def rotation(self, positions: Sequence[int]) -> tuple[Floats, Floats]:
        """The cosines and sines by which keys and queries are turned at these positions."""
        speeds = float(self.rope_theta) ** (-np.arange(0, self.head_size, 2) / self.head_size)
        angles = np.outer(positions, speeds)
        return np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)


def objection(config: Mapping[str, Any]) -> str | None:
    """Why `convert` cannot handle a model, if it cannot."""
    if config.get("model_type") != "llama":
        return f"its architecture is {config.get('model_type')}, not llama"
    if config.get("rope_parameters", {}).get("rope_type", "default") != "default":
        return "it uses rope_scaling"
    for option in "rope_scaling", "attention_bias", "mlp_bias", "quantization_config":
        if config.get(option):
            return f"it uses {option}"
    return None


def convert(source: Path, target: Path) -> None:
    config = json.loads((source / "config.json").read_bytes())
    with (target / "weights.bin").open("wb") as data:
        _Graph(config, Weights(source), data).save(target / "model.onnx")
    for name in "config.json", "tokenizer.json":
        shutil.copyfile(source / name, target / name)


def hadamard(size: int) -> Floats:
    """An orthogonal matrix whose entries differ only in sign. `size` is a power of two."""
    matrix = np.ones((1, 1), np.float32)
    while len(matrix) < size:
        matrix = np.block([[matrix, matrix], [matrix, -matrix]])
    return matrix / np.float32(math.sqrt(size))


def quantize(matrix: Floats, *, precise: bool) -> tuple[NDArray[Any], Floats, NDArray[Any]]:
    """Each row as whole levels, the scales that turn them back, and the level of zero.

    Signed levels have the quickest kernel. But without VNNI, it adds pairs of products in 16 bits,
    which leaves room for only 7 bits of a weight.
    """
    most, zero = (127, np.array(128, np.uint8)) if precise else (63, np.array(0, np.int8))
    scales = np.abs(matrix).max(axis=1) / np.float32(most)
    scales[scales == 0] = 1
    return (np.rint(matrix / scales[:, None]) + zero).astype(zero.dtype), scales, zero


class _Graph:
    """Takes new token `ids` and each layer's cache; gives the next token's `logits`."""

    def __init__(self, config: Mapping[str, Any], weights: Weights, data: BinaryIO) -> None:
        self._onnx: Any = import_module("onnx")
        self._config = config
        self._shape = Shape.of(config)
        self._weights = weights
        self._data = data
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def save(self, path: Path) -> None:
        helper, types, shape = self._onnx.helper, self._onnx.TensorProto, self._shape
        cos, sin = shape.rotation(range(self._config["max_position_embeddings"]))
        rotation = [self._constant(table.astype(np.float16)) for table in (cos, sin)]
        embeddings = self._constant(self._weights["model.embed_tokens.weight"].astype(np.float16))
        x = self._op("Cast", self._op("Gather", embeddings, "ids"), to=types.FLOAT)
        for layer in range(shape.layers):
            x = self._op("Add", x, self._attention(x, layer, rotation))
            if layer == shape.layers - 1:  # from here on, only the last token matters
                x = self._op("Gather", x, self._constant(np.array([-1], np.int64)), axis=1)
            x = self._op("Add", x, self._feed_forward(x, f"model.layers.{layer}"))
        head = "lm_head" if "lm_head.weight" in self._weights else "model.embed_tokens"
        logits = self._linear(self._norm(x, "model.norm"), head)

        value = helper.make_tensor_value_info
        caches = [f"{kind}{layer}" for layer in range(shape.layers) for kind in "kv"]
        cache_shape = [1, shape.kv_heads, "capacity", shape.head_size]
        inputs = [
            value("ids", types.INT64, [1, "new"]),
            value("last", types.INT32, [1]),
            value("total", types.INT32, []),
            *(value(name, types.FLOAT16, cache_shape) for name in caches),
        ]
        outputs = [value(f"{name}.out", types.FLOAT16, cache_shape) for name in caches]
        self._nodes.append(helper.make_node("Identity", [logits], ["logits"]))
        outputs.insert(0, value("logits", types.FLOAT, None))
        graph = helper.make_graph(self._nodes, "llama", inputs, outputs, self._constants)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid(CONTRIB, 1)]
        self._onnx.save(helper.make_model(graph, ir_version=10, opset_imports=opsets), path)

    def _attention(self, x: str, layer: int, rotation: list[str]) -> str:
        at = f"model.layers.{layer}"
        x = self._norm(x, f"{at}.input_layernorm")
        qkv = self._linear(x, *(f"{at}.self_attn.{kind}_proj" for kind in "qkv"))
        qkv = self._op("Cast", qkv, to=self._onnx.TensorProto.FLOAT16)  # which halves the cache
        x = self._op(
            "GroupQueryAttention",
            *(qkv, "", "", f"k{layer}", f"v{layer}", "last", "total", *rotation),
            also=(f"k{layer}.out", f"v{layer}.out"),
            domain=CONTRIB,
            num_heads=self._config["num_attention_heads"],
            kv_num_heads=self._shape.kv_heads,
            do_rotary=1,
        )
        x = self._op("Cast", x, to=self._onnx.TensorProto.FLOAT)
        return self._linear(x, f"{at}.self_attn.o_proj")

    def _feed_forward(self, x: str, at: str) -> str:
        x = self._norm(x, f"{at}.post_attention_layernorm")
        both, up = self._linear(x, f"{at}.mlp.gate_proj", f"{at}.mlp.up_proj"), f"{at}.up"
        gate = self._op("Split", both, also=(up,), axis=-1, num_outputs=2)
        x = self._op("Mul", self._op("Mul", gate, self._op("Sigmoid", gate)), up)
        return self._linear(x, f"{at}.mlp.down_proj")

    def _norm(self, x: str, name: str) -> str:
        gain = self._constant(self._weights[f"{name}.weight"])
        epsilon = self._config["rms_norm_eps"]
        return self._op("SimplifiedLayerNormalization", x, gain, epsilon=epsilon, axis=-1)

    def _linear(self, x: str, *names: str) -> str:
        """The products of `x` with each of the matrices, side by side."""
        op, constant = self._op, self._constant
        matrix = np.concatenate([self._weights[f"{name}.weight"] for name in names])
        width = matrix.shape[1]
        mix = hadamard(math.gcd(width, MIXED_CHANNELS))
        matrix = (matrix.reshape(-1, len(mix)) @ mix).reshape(-1, width)
        is_small = self._config["hidden_size"] < SMALL_HIDDEN_SIZE
        levels, scales, zero_level = quantize(matrix, precise=is_small)
        x = op("MatMul", op("Reshape", x, constant(np.array([-1, len(mix)]))), constant(mix))
        x = op("Reshape", x, constant(np.array([1, -1, width])))
        # Each token has a scale of its own, so it comes out the same whatever is read with it.
        peak = op("ReduceMax", op("Abs", x), constant(np.array([-1])))
        peak = op("Add", peak, constant(np.array(1e-12, np.float32)))
        step, zero = constant(np.array(1 / 127, np.float32)), constant(np.array(128, np.uint8))
        x = op("QuantizeLinear", op("Div", x, peak), step, zero)
        factors = x, constant(levels.T), step, constant(scales), zero, constant(zero_level)
        return op("Mul", op("MatMulIntegerToFloat", *factors, domain=CONTRIB), peak)

    def _op(self, kind: str, *inputs: str, also: tuple[str, ...] = (), **attributes: Any) -> str:
        output = f"node{len(self._nodes)}"
        self._nodes.append(self._onnx.helper.make_node(kind, inputs, [output, *also], **attributes))
        return output

    def _constant(self, array: NDArray[Any]) -> str:
        tensor = self._onnx.TensorProto(
            name=f"constant{len(self._constants)}",
            dims=array.shape,
            data_type=self._onnx.helper.np_dtype_to_tensor_dtype(array.dtype),
        )
        if array.nbytes < PAGE_BYTES:
            tensor.raw_data = array.tobytes()
        else:  # in a file of its own, aligned so that the runtime can map it
            self._data.write(bytes(-self._data.tell() % PAGE_BYTES))
            place = {"location": "weights.bin", "offset": self._data.tell(), "length": array.nbytes}
            tensor.data_location = tensor.EXTERNAL
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            self._data.write(array.tobytes())
        self._constants.append(tensor)
        return tensor.name

import numpy as np
import pytest

from antiphon.server.errors import ServerError
from antiphon.server.local.convert_llama import convert, quantize
from antiphon.server.local.llama import CAPACITY, STEP_TOKENS, Llama
from support.tiny_llama import HEAD, HEADS, KV_HEADS, write_tiny_llama


class Tiny:
    def __init__(self, folder, layers):
        self.weights = write_tiny_llama(folder, layers=layers)
        self.folder = folder / "converted"
        self.folder.mkdir()
        convert(folder, self.folder)
        self.llama = Llama(self.folder, 1, self._step)

    def _step(self):
        self.steps += 1

    def logits(self, tokens):
        self.steps = 0
        with self.llama.reading(tokens) as logits:
            return logits(tokens)

    def from_scratch(self, tokens):
        with Llama(self.folder, 1, lambda: None).reading(tokens) as logits:
            return logits(tokens)


def tokens(count, seed):
    return np.random.default_rng(seed).integers(3, 259, count).tolist()


def reference(weights, ids, layers):
    """Llama as its paper has it, in full precision and with no cache."""

    def norm(x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * weights[name]

    def heads(x, name):
        return (x @ weights[name].T).reshape(len(ids), -1, HEAD).swapaxes(0, 1)

    def rotate(x):
        turn = np.exp(1j * np.outer(range(len(ids)), 10_000 ** (-np.arange(0, HEAD, 2) / HEAD)))
        z = (x[..., : HEAD // 2] + 1j * x[..., HEAD // 2 :]) * turn
        return np.concatenate([z.real, z.imag], -1)

    x = weights["model.embed_tokens"][ids]
    for at in (f"model.layers.{layer}." for layer in range(layers)):
        q, k, v = (heads(norm(x, at + "input_layernorm"), f"{at}self_attn.{n}_proj") for n in "qkv")
        k, v = (np.repeat(y, HEADS // KV_HEADS, 0) for y in (k, v))
        attention = np.tril(np.exp(rotate(q) @ rotate(k).swapaxes(1, 2) / HEAD**0.5))
        mixed = (attention / attention.sum(-1, keepdims=True) @ v).swapaxes(0, 1)
        x = x + mixed.reshape(x.shape) @ weights[at + "self_attn.o_proj"].T
        y = norm(x, at + "post_attention_layernorm")
        gate, up = (y @ weights[f"{at}mlp.{name}_proj"].T for name in ("gate", "up"))
        x = x + (gate / (1 + np.exp(-gate)) * up) @ weights[at + "mlp.down_proj"].T
    return norm(x[-1], "model.norm") @ weights["model.embed_tokens"].T


def error(logits, expected):
    return np.linalg.norm(logits - expected) / np.linalg.norm(expected)


def test_the_converted_model_computes_what_the_original_does(tmp_path):
    tiny, prompt = Tiny(tmp_path, layers=2), tokens(100, 0)
    assert error(tiny.logits(prompt), reference(tiny.weights, prompt, 2)) < 0.06


def test_weights_round_to_levels_whose_products_cannot_overflow():
    matrix = np.random.default_rng(0).normal(size=(4, 64)).astype(np.float32)
    matrix[0] = 0
    levels, scales, _ = quantize(matrix, precise=False)
    assert np.abs(levels - matrix / scales[:, None]).max() <= 0.5
    assert 2 * 255 * int(np.abs(levels).max()) < 2**15


def test_a_side_conversation_does_not_cost_the_main_one_its_cache(tmp_path):
    tiny, main = Tiny(tmp_path, layers=2), tokens(400, 0)
    tiny.logits(main)
    tiny.logits(main[:10] + tokens(300, 1))
    main += tokens(STEP_TOKENS, 2)
    assert error(tiny.logits(main), tiny.from_scratch(main)) < 0.01
    assert tiny.steps == 1


def test_a_new_connection_starts_from_the_instructions_already_read(tmp_path):
    tiny, instructions = Tiny(tmp_path, layers=2), tokens(200, 0)
    tiny.logits(instructions + tokens(600, 1))
    prompt = instructions + tokens(10, 2)
    assert error(tiny.logits(prompt), tiny.from_scratch(prompt)) < 0.01
    assert tiny.steps == 1


def test_dropping_old_turns_does_not_mean_reading_the_rest_again(tmp_path):
    # With one layer, a key depends only on its token and position, so the move must be exact, but
    # for rounding to 16 bits again. One position too far gives an error of 0.15.
    tiny = Tiny(tmp_path, layers=1)
    instructions, old, recent = tokens(50, 0), tokens(600, 1), tokens(300, 2)
    tiny.logits(instructions + old + recent)
    prompt = instructions + recent + tokens(10, 3)
    assert error(tiny.logits(prompt), tiny.from_scratch(prompt)) < 0.02
    assert tiny.steps == 1


def test_old_caches_are_let_go(tmp_path):
    tiny = Tiny(tmp_path, layers=1)
    for seed in range(5):
        tiny.logits(tokens(1000, seed))
    tiny.logits(tokens(1000, 0))
    assert tiny.steps > 1000 // STEP_TOKENS


def test_a_prompt_past_the_capacity_is_refused(tmp_path):
    with pytest.raises(ServerError, match="at most"):
        Tiny(tmp_path, layers=1).logits(tokens(CAPACITY + 1, 0))
